//! Building an ONNX graph, one operator at a time. A value is its name, and has the batch as its first axis.

use bytemuck::Pod;
use prost::Message;
use surefoot_env::Dtype;

use super::proto::*;

const OPSET: i64 = 17;
const IR_VERSION: i64 = 8;
/// ONNX's numbers for the kinds of attribute.
const INT: i32 = 2;
const INTS: i32 = 7;

#[derive(Default)]
pub(super) struct Graph(GraphProto);

fn port(name: &str, dtype: Dtype, shape: &[usize]) -> Port {
    let sides = shape.iter().map(|&side| Axis { length: Some(side as i64), name: None });
    let axes = [Axis { length: None, name: Some("batch".into()) }].into_iter().chain(sides).collect();
    let tensor = Some(TensorType { type_code: type_code(dtype), shape: Some(Shape { axes }) });
    Port { name: name.into(), kind: Some(Type { tensor }) }
}

impl Graph {
    pub fn input(&mut self, name: &str, dtype: Dtype, shape: &[usize]) -> String {
        self.0.inputs.push(port(name, dtype, shape));
        name.into()
    }

    /// Gives `value` this name, type and shape on its way out.
    pub fn output(&mut self, value: &str, name: &str, dtype: Dtype, shape: &[usize]) {
        let shaped = self.reshape(value, shape);
        self.cast(&shaped, dtype);
        self.0.nodes.last_mut().into_iter().for_each(|node| node.output = name.into());
        self.0.outputs.push(port(name, dtype, shape));
    }

    pub fn constant<T: Pod>(&mut self, dtype: Dtype, shape: &[usize], values: &[T]) -> String {
        let (name, shape) = (
            format!("constant{}", self.0.initializers.len()),
            shape.iter().map(|&side| side as i64).collect(),
        );
        let bytes = bytemuck::cast_slice(values).into();
        self.0.initializers.push(Tensor { shape, type_code: type_code(dtype), name: name.clone(), bytes });
        name
    }

    pub fn floats(&mut self, values: &[f32]) -> String {
        self.constant(Dtype::Float32, &[values.len()], values)
    }

    pub fn integers(&mut self, values: impl IntoIterator<Item = i64>) -> String {
        let values: Vec<i64> = values.into_iter().collect();
        self.constant(Dtype::Int64, &[values.len()], &values)
    }

    /// An attribute with one number is a scalar.
    pub fn with(&mut self, operator: &str, inputs: &[&str], attributes: &[(&str, &[i64])]) -> String {
        let attribute = |&(name, numbers): &(&str, &[i64])| match numbers {
            &[number] => Attribute { name: name.into(), int: Some(number), ints: Vec::new(), kind: INT },
            _ => Attribute { name: name.into(), int: None, ints: numbers.into(), kind: INTS },
        };
        let output = format!("value{}", self.0.nodes.len());
        self.0.nodes.push(Node {
            inputs: inputs.iter().map(|&input| input.into()).collect(),
            output: output.clone(),
            operator: operator.into(),
            attributes: attributes.iter().map(attribute).collect(),
        });
        output
    }

    pub fn apply(&mut self, operator: &str, inputs: &[&str]) -> String {
        self.with(operator, inputs, &[])
    }

    /// Applies each operator in turn, with its row of floats as the second operand.
    pub fn chain(&mut self, value: &str, steps: &[(&str, &[f32])]) -> String {
        steps.iter().fold(value.into(), |value, (operator, floats)| {
            let operand = self.floats(floats);
            self.apply(operator, &[&value, &operand])
        })
    }

    pub fn cast(&mut self, value: &str, dtype: Dtype) -> String {
        self.with("Cast", &[value], &[("to", &[type_code(dtype).into()])])
    }

    /// Gives each row this `shape`.
    pub fn reshape(&mut self, value: &str, shape: &[usize]) -> String {
        let shape = self.integers([0].into_iter().chain(shape.iter().map(|&side| side as i64)));
        self.apply("Reshape", &[value, &shape])
    }

    pub fn columns(&mut self, value: &str, columns: impl IntoIterator<Item = usize>) -> String {
        let columns = self.integers(columns.into_iter().map(|column| column as i64));
        self.with("Gather", &[value, &columns], &[("axis", &[1])])
    }

    pub fn slice(&mut self, value: &str, span: std::ops::Range<usize>) -> String {
        self.slice_along(1, value, span)
    }

    pub fn slice_along(&mut self, axis: usize, value: &str, span: std::ops::Range<usize>) -> String {
        let [start, end, axis] = [span.start, span.end, axis].map(|number| self.integers([number as i64]));
        self.apply("Slice", &[value, &start, &end, &axis])
    }

    pub fn concat(&mut self, values: &[String]) -> String {
        self.concat_along(1, values)
    }

    pub fn concat_along(&mut self, axis: usize, values: &[String]) -> String {
        let values: Vec<_> = values.iter().map(String::as_str).collect();
        self.with("Concat", &values, &[("axis", &[axis as i64])])
    }

    pub fn sum(&mut self, value: &str, axis: i64) -> String {
        let axes = self.integers([axis]);
        self.with("ReduceSum", &[value, &axes], &[("keepdims", &[0])])
    }

    pub fn into_bytes(self) -> Vec<u8> {
        let (graph, opset) =
            (Some(GraphProto { name: "policy".into(), ..self.0 }), Some(OperatorSet { version: OPSET }));
        ModelProto { ir_version: IR_VERSION, producer_name: "surefoot".into(), graph, opset }.encode_to_vec()
    }
}
