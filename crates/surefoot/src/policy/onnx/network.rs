//! The built-in networks as ONNX operators.

use surefoot_env::{Dtype, Space};

use super::graph::Graph;
use super::weights;
use crate::policy::Policy;
use crate::policy::images::is_bytes;
use crate::policy::normalizer::CLIP;
use crate::policy::packing::order;

/// The model's computed outputs, given each leaf of an observation in its `flat` form.
pub(super) fn outputs(graph: &mut Graph, policy: &Policy, flat: &[String]) -> String {
    let (images, leaves) = (&policy.description.images, policy.observation_space().leaf_spans());
    let (filters, ..) = policy.description.architecture.layers();
    let code = |graph: &mut Graph, leaf: usize, is_image: bool| {
        let (space, span) = leaves[leaf].clone();
        match (space, &policy.encoder.normalizer) {
            (Space::Box { .. }, Some(normalizer)) => {
                let (mean, scale) = (&normalizer.mean[span.clone()], &normalizer.scale[span]);
                graph
                    .chain(&flat[leaf], &[("Sub", mean), ("Mul", scale), ("Max", &[-CLIP]), ("Min", &[CLIP])])
            }
            (Space::Box { .. }, None) if is_image && is_bytes(space) => {
                graph.chain(&flat[leaf], &[("Mul", &[1.0 / 255.0])])
            }
            (Space::Box { .. }, None) => flat[leaf].clone(),
            _ => one_hot(graph, &flat[leaf], space),
        }
    };
    let mut features = Vec::new();
    for (tower, (image, filters)) in images.iter().zip(filters).enumerate() {
        let (picture, values) = (image.picture(), code(graph, image.leaf, true));
        let stored = graph.reshape(&values, &[picture.planes, picture.height, picture.width, picture.depth]);
        let planar = graph.with("Transpose", &[&stored], &[("perm", &[0, 1, 4, 2, 3])]);
        let mut x = graph.reshape(&planar, &[picture.planes * picture.depth, picture.height, picture.width]);
        for (index, &[_, _, stride]) in filters.iter().enumerate() {
            let [weight, bias] = parameters(graph, policy, &format!("images.{tower}.{index}"));
            x = graph.with("Conv", &[&x, &weight, &bias], &[("strides", &[stride as i64; 2])]);
            x = activate(graph, policy, &x);
        }
        let interleaved = graph.with("Transpose", &[&x], &[("perm", &[0, 2, 3, 1])]);
        features.push(graph.apply("Flatten", &[&interleaved]));
    }
    let others = order(policy.observation_space(), images).into_iter().skip(images.len());
    features.extend(others.map(|leaf| code(graph, leaf, false)));
    let features = graph.concat(&features);
    dense(graph, policy, features)
}

pub(super) fn dense(graph: &mut Graph, policy: &Policy, mut x: String) -> String {
    let hidden = policy.description.architecture.layers().1.len();
    for index in 0..=hidden {
        let [weight, bias] = parameters(graph, policy, &format!("layers.{index}"));
        x = graph.with("Gemm", &[&x, &weight, &bias], &[("transB", &[1])]);
        x = if index < hidden { activate(graph, policy, &x) } else { x };
    }
    x
}

fn parameters(graph: &mut Graph, policy: &Policy, layer: &str) -> [String; 2] {
    ["weight", "bias"].map(|part| weights(graph, policy, &format!("{layer}.{part}")))
}

fn activate(graph: &mut Graph, policy: &Policy, x: &str) -> String {
    let (first, rest) = policy.description.architecture.layers().2.split_at(1);
    graph.apply(&(first.to_uppercase() + rest), &[x])
}

fn one_hot(graph: &mut Graph, indices: &str, leaf: &Space) -> String {
    let counts: Vec<usize> = leaf.elements().iter().filter_map(|element| element.choices()).collect();
    let repeated = graph.columns(
        indices,
        counts.iter().enumerate().flat_map(|(column, &count)| std::iter::repeat_n(column, count)),
    );
    let values: Vec<f32> = counts.iter().flat_map(|&count| (0..count).map(|value| value as f32)).collect();
    let flags = graph.chain(&repeated, &[("Equal", &values)]);
    graph.cast(&flags, Dtype::Float32)
}
