//! The parts of ONNX's messages that a policy needs. The field numbers are those of onnx.proto.

use prost::Message;
use surefoot_env::Dtype;

/// ONNX's number for a type.
pub(super) fn type_code(dtype: Dtype) -> i32 {
    match dtype {
        Dtype::Float32 => 1,
        Dtype::Uint8 => 2,
        Dtype::Int8 => 3,
        Dtype::Uint16 => 4,
        Dtype::Int16 => 5,
        Dtype::Int32 => 6,
        Dtype::Int64 => 7,
        Dtype::Bool => 9,
        Dtype::Float16 => 10,
        Dtype::Float64 => 11,
        Dtype::Uint32 => 12,
        Dtype::Uint64 => 13,
    }
}

macro_rules! messages {
    ($($message:ident { $($field:ident: $kind:ty = ($($options:tt)+),)+ })+) => {$(
        #[derive(Message)]
        pub(super) struct $message {
            $(#[prost($($options)+)] pub $field: $kind,)+
        }
    )+};
}

messages! {
    ModelProto {
        ir_version: i64 = (int64, tag = "1"),
        producer_name: String = (string, tag = "2"),
        graph: Option<GraphProto> = (message, optional, tag = "7"),
        opset: Option<OperatorSet> = (message, optional, tag = "8"),
    }
    OperatorSet {
        version: i64 = (int64, tag = "2"),
    }
    GraphProto {
        nodes: Vec<Node> = (message, repeated, tag = "1"),
        name: String = (string, tag = "2"),
        initializers: Vec<Tensor> = (message, repeated, tag = "5"),
        inputs: Vec<Port> = (message, repeated, tag = "11"),
        outputs: Vec<Port> = (message, repeated, tag = "12"),
    }
    Node {
        inputs: Vec<String> = (string, repeated, tag = "1"),
        output: String = (string, tag = "2"),
        operator: String = (string, tag = "4"),
        attributes: Vec<Attribute> = (message, repeated, tag = "5"),
    }
    Attribute {
        name: String = (string, tag = "1"),
        int: Option<i64> = (int64, optional, tag = "3"),
        ints: Vec<i64> = (int64, repeated, tag = "8"),
        kind: i32 = (int32, tag = "20"),
    }
    Tensor {
        shape: Vec<i64> = (int64, repeated, tag = "1"),
        type_code: i32 = (int32, tag = "2"),
        name: String = (string, tag = "8"),
        bytes: Vec<u8> = (bytes = "vec", tag = "9"),
    }
    Port {
        name: String = (string, tag = "1"),
        kind: Option<Type> = (message, optional, tag = "2"),
    }
    Type {
        tensor: Option<TensorType> = (message, optional, tag = "1"),
    }
    TensorType {
        type_code: i32 = (int32, tag = "1"),
        shape: Option<Shape> = (message, optional, tag = "2"),
    }
    Shape {
        axes: Vec<Axis> = (message, repeated, tag = "1"),
    }
    Axis {
        length: Option<i64> = (int64, optional, tag = "1"),
        name: Option<String> = (string, optional, tag = "2"),
    }
}
