//! Tables, tiles, Fourier features and feature arrays as ONNX operators.

use std::f32::consts::PI;

use surefoot_env::{Dtype, Element};

use super::graph::Graph;
use super::network::{apply_layers, weights};
use crate::policy::basis::Tiling;
use crate::policy::encoder::Coding;
use crate::policy::{Features, Policy, is_bounded};

/// The model's computed outputs, given each leaf of an observation in its `flat` form.
pub(super) fn outputs(graph: &mut Graph, policy: &Policy, flat: &[String]) -> String {
    let (elements, values) = (policy.observation_space().elements(), graph.concat(flat));
    match &policy.encoder.coding {
        Coding::Tiles(tiling) => {
            let (tiles, table) = (tiles(graph, *tiling, &elements, &values), weights(graph, policy, "table"));
            let rows = graph.apply("Gather", &[&table, &tiles]);
            graph.sum(&rows, 1)
        }
        Coding::Fourier(fourier) => {
            let (count, base) = (fourier.size(&elements), fourier.order + 1);
            let frequency = |at: usize| (at % count / base.pow((at / count) as u32) % base) as f32 * PI;
            let frequencies: Vec<f32> = (0..elements.len() * count).map(frequency).collect();
            let frequencies = graph.constant(Dtype::Float32, &[elements.len(), count], &frequencies);
            let positions = positions(graph, &elements, &values);
            let angles = graph.apply("MatMul", &[&positions, &frequencies]);
            let mut features = Some(graph.apply("Cos", &[&angles]));
            apply_layers(graph, policy, |_| features.take())
        }
        Coding::User(Features::Array { shape, values: features }, _) => {
            let (features, states) =
                (graph.constant(Dtype::Float32, shape, features), graph.cast(&values, Dtype::Int64));
            let (states, weight) = (graph.reshape(&states, &[]), weights(graph, policy, "weight"));
            let scores = graph.apply("MatMul", &[&features, &weight]);
            graph.apply("Gather", &[&scores, &states])
        }
        _ => unreachable!("networks and the user's functions are dealt with before"),
    }
}

/// Where each value lies in its range, as `basis::position` has it.
fn positions(graph: &mut Graph, elements: &[Element], values: &str) -> String {
    let mut position = |(index, element): (usize, &Element)| {
        let value = graph.slice(values, index..index + 1);
        match *element {
            Element::Real { low, high, .. } if is_bounded(low, high) && low < high => graph
                .chain(&value, &[("Sub", &[low]), ("Div", &[high - low]), ("Max", &[0.0]), ("Min", &[1.0])]),
            Element::Real { .. } => {
                let squashed = graph.apply("Softsign", &[&value]);
                graph.chain(&squashed, &[("Mul", &[0.5]), ("Add", &[0.5])])
            }
            Element::Choice(count) => graph.chain(&value, &[("Div", &[(count - 1).max(1) as f32])]),
        }
    };
    let all: Vec<_> = elements.iter().enumerate().map(&mut position).collect();
    graph.concat(&all)
}

/// The index of the state's tile in each grid. Floats count exactly as far as a table can reach.
fn tiles(graph: &mut Graph, tiling: Tiling, elements: &[Element], values: &str) -> String {
    let (grids, positions) = (0..tiling.grids, positions(graph, elements, values));
    let mut tile = graph.floats(&grids.clone().map(|grid| grid as f32).collect::<Vec<_>>());
    for (index, &element) in elements.iter().enumerate() {
        let cell = if element.choices().is_some() {
            graph.slice(values, index..index + 1)
        } else {
            let (shifts, tiles): (Vec<f32>, _) =
                (grids.clone().map(|grid| tiling.shift(grid, index)).collect(), [tiling.tiles as f32]);
            let position = graph.slice(&positions, index..index + 1);
            let scaled = graph.chain(&position, &[("Mul", &tiles), ("Add", &shifts), ("Min", &tiles)]);
            graph.apply("Floor", &[&scaled])
        };
        let coarser = graph.chain(&tile, &[("Mul", &[tiling.side(element) as f32])]);
        tile = graph.apply("Add", &[&coarser, &cell]);
    }
    graph.cast(&tile, Dtype::Int64)
}
