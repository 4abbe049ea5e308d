//! The built-in networks as ONNX operators.

use std::ops::Range;

use surefoot_env::{Dtype, Space};
use surefoot_nn::{Activation, Filter, Layer, Picture};

use super::graph::Graph;
use crate::policy::Policy;
use crate::policy::image_layout::order;
use crate::policy::images::is_bytes;
use crate::policy::normalizer::{CLIP, Normalizer, TAIL_START, Tails};
use crate::policy::one_hot::OneHot;

/// The model's computed outputs, given each leaf of an observation in its `flat` form.
pub(super) fn outputs(graph: &mut Graph, policy: &Policy, flat: &[String]) -> String {
    let (images, leaves) = (&policy.description.images, policy.observation_space().leaf_spans());
    let code = |graph: &mut Graph, leaf: usize, is_image: bool| {
        let (space, span) = leaves[leaf].clone();
        match (space, &policy.encoder.normalizer) {
            (Space::Box { .. }, Some(normalizer)) => normalize(graph, &flat[leaf], normalizer, span),
            (Space::Box { .. }, None) if is_image && is_bytes(space) => {
                graph.chain(&flat[leaf], &[("Mul", &[1.0 / 255.0])])
            }
            (Space::Box { .. }, None) => flat[leaf].clone(),
            _ => one_hot(graph, &flat[leaf], space, policy.encoder.one_hot),
        }
    };
    let mut inputs = order(policy.observation_space(), images).into_iter().enumerate();
    apply_layers(graph, policy, |graph| {
        inputs.next().map(|(index, leaf)| code(graph, leaf, index < images.len()))
    })
}

/// The policy's layers, applied to what `next_input` gives in turn: each image, and then all the rest.
pub(super) fn apply_layers(
    graph: &mut Graph,
    policy: &Policy,
    mut next_input: impl FnMut(&mut Graph) -> Option<String>,
) -> String {
    let mut layers = policy.layers();
    if !layers.contains(&Layer::Concatenate) {
        layers.insert(0, Layer::Concatenate);
    }
    // The value so far, its height and width while it is an image, and the features of the images that are done.
    let (mut x, mut sides, mut features) = (String::new(), [0; 2], Vec::new());
    for layer in layers {
        x = match layer {
            Layer::Image { picture: Picture { planes, height, width, depth }, .. } => {
                sides = [height, width];
                let values = next_input(graph).expect("each image is an input");
                let stored = graph.reshape(&values, &[planes, height, width, depth]);
                let planar = graph.with("Transpose", &[&stored], &[("perm", &[0, 1, 4, 2, 3])]);
                graph.reshape(&planar, &[planes * depth, height, width])
            }
            Layer::Convolution { name, filter, reaches_edges } => {
                let (parameters, edges) = (parameters(graph, policy, &name), [(2, sides[0]), (3, sides[1])]);
                sides = sides.map(|side| {
                    filter.positions(side, reaches_edges).expect("the network was built with it")
                });
                convolve(graph, &x, &parameters, filter, if reaches_edges { &edges } else { &[] })
            }
            Layer::Flatten => {
                let interleaved = graph.with("Transpose", &[&x], &[("perm", &[0, 2, 3, 1])]);
                features.push(graph.apply("Flatten", &[&interleaved]));
                continue;
            }
            Layer::Concatenate => {
                features.extend(std::iter::from_fn(|| next_input(graph)));
                graph.concat(&features)
            }
            Layer::Dense { name, .. } => {
                let [weight, bias] = parameters(graph, policy, &name);
                graph.with("Gemm", &[&x, &weight, &bias], &[("transB", &[1])])
            }
            Layer::Activation { function: Activation::Tanh } => graph.apply("Tanh", &[&x]),
            Layer::Activation { function: Activation::Relu } => graph.apply("Relu", &[&x]),
            Layer::Activation { function: Activation::Elu } => graph.apply("Elu", &[&x]),
        };
    }
    x
}

fn normalize(graph: &mut Graph, values: &str, normalizer: &Normalizer, span: Range<usize>) -> String {
    let (mean, scale) = (&normalizer.mean[span.clone()], &normalizer.scale[span.clone()]);
    let standard = graph.chain(values, &[("Sub", mean), ("Mul", scale)]);
    let Some(Tails { slope, shift }) = &normalizer.tails else {
        return graph.chain(&standard, &[("Max", &[-CLIP]), ("Min", &[CLIP])]);
    };
    let rest: Vec<f32> = slope[span.clone()].iter().map(|slope| 1.0 - slope).collect();
    let middle = graph.chain(&standard, &[("Max", &[-TAIL_START]), ("Min", &[TAIL_START]), ("Mul", &rest)]);
    let tails = graph.chain(&standard, &[("Mul", &slope[span.clone()])]);
    let bent = graph.apply("Add", &[&middle, &tails]);
    graph.chain(&bent, &[("Max", &[-CLIP]), ("Min", &[CLIP]), ("Add", &shift[span])])
}

/// Along each of `sides`, an axis and its length, the strip at the edge is convolved too if the strides would miss it.
fn convolve(
    graph: &mut Graph,
    x: &str,
    parameters: &[String; 2],
    filter: Filter,
    sides: &[(usize, usize)],
) -> String {
    let Some((&(axis, side), sides)) = sides.split_first() else {
        let [weight, bias] = parameters;
        return graph.with("Conv", &[x, weight, bias], &[("strides", &[filter.stride as i64; 2])]);
    };
    let main = convolve(graph, x, parameters, filter, sides);
    if (side - filter.kernel).is_multiple_of(filter.stride) {
        return main;
    }
    let strip = graph.slice_along(axis, x, side - filter.kernel..side);
    let edge = convolve(graph, &strip, parameters, filter, sides);
    graph.concat_along(axis, &[main, edge])
}

fn parameters(graph: &mut Graph, policy: &Policy, layer: &str) -> [String; 2] {
    ["weight", "bias"].map(|part| weights(graph, policy, &format!("{layer}.{part}")))
}

fn one_hot(graph: &mut Graph, indices: &str, leaf: &Space, coding: OneHot) -> String {
    // For each input: its element, what a unit of its digit is worth, and the digit's value.
    let (mut columns, mut units, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for (column, count) in leaf.elements().iter().filter_map(|element| element.choices()).enumerate() {
        let mut unit = 1;
        for size in coding.digits(count) {
            columns.extend(std::iter::repeat_n(column, size));
            units.extend(std::iter::repeat_n(unit as f32, size));
            values.extend((0..size).map(|value| value as f32));
            unit *= size;
        }
    }
    let mut digits = graph.columns(indices, columns);
    if let OneHot(Some(base)) = coding {
        let quotients = graph.chain(&digits, &[("Div", &units)]);
        let (whole, base) = (graph.apply("Floor", &[&quotients]), graph.floats(&[base as f32]));
        digits = graph.with("Mod", &[&whole, &base], &[("fmod", &[1])]);
    }
    let flags = graph.chain(&digits, &[("Equal", &values)]);
    graph.cast(&flags, Dtype::Float32)
}

/// The model's tensor called `name`, as a constant.
pub(super) fn weights(graph: &mut Graph, policy: &Policy, name: &str) -> String {
    let tensor = policy
        .model
        .tensors()
        .into_iter()
        .find(|tensor| tensor.name == name)
        .expect("the architecture has it");
    graph.constant(Dtype::Float32, &tensor.shape, &tensor.read(policy.model.parameters()))
}
