//! The built-in networks as ONNX operators.

use std::ops::Range;

use surefoot_env::{Dtype, Space};
use surefoot_nn::Filter;

use super::graph::Graph;
use super::weights;
use crate::policy::Policy;
use crate::policy::images::{filter, is_bytes};
use crate::policy::normalizer::{CLIP, Normalizer, TAIL_START, Tails};
use crate::policy::one_hot::OneHot;
use crate::policy::packing::order;

/// The model's computed outputs, given each leaf of an observation in its `flat` form.
pub(super) fn outputs(graph: &mut Graph, policy: &Policy, flat: &[String]) -> String {
    let (images, leaves) = (&policy.description.images, policy.observation_space().leaf_spans());
    let (filters, ..) = policy.description.architecture.layers();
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
    let mut features = Vec::new();
    for (tower, (image, filters)) in images.iter().zip(filters).enumerate() {
        let (picture, values) = (image.picture(), code(graph, image.leaf, true));
        let stored = graph.reshape(&values, &[picture.planes, picture.height, picture.width, picture.depth]);
        let planar = graph.with("Transpose", &[&stored], &[("perm", &[0, 1, 4, 2, 3])]);
        let mut x = graph.reshape(&planar, &[picture.planes * picture.depth, picture.height, picture.width]);
        let mut input = picture;
        for (index, filter) in filters.iter().copied().map(filter).enumerate() {
            let parameters = parameters(graph, policy, &format!("images.{tower}.{index}"));
            let sides = [(2, input.height), (3, input.width)];
            x = convolve(graph, &x, &parameters, filter, if image.reaches_edges { &sides } else { &[] });
            input = input.after(filter, image.reaches_edges).expect("the network was built with it");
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
