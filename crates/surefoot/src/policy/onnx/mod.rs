//! A policy as an ONNX graph, from raw observations to the deterministic action, ready for the environment.

mod bases;
mod graph;
mod masks;
mod network;
mod proto;

use std::path::Path;

use graph::Graph;
use surefoot_env::{Dtype, Element, Space};

use super::{Architecture, Policy};
use surefoot_base::files;
use surefoot_base::{Result, refuse};

impl Policy {
    /// Writes the graph to `path`. It has an input for each array of an observation, and an output for each of an action.
    ///
    /// With `masks` there is one more input, `action_mask`; by default, if it [needs one](Policy::needs_masks).
    pub fn export_onnx(&self, path: impl AsRef<Path>, masks: Option<bool>) -> Result<()> {
        let (mut graph, masks) = (Graph::default(), masks.unwrap_or(self.needs_masks()));
        if masks && self.layout.logits == 0 {
            refuse!("masks are for discrete actions, and this policy has none");
        }
        let leaves = named_leaves(self.observation_space(), "observation");
        let origins =
            self.observation_space().leaf_spans().into_iter().map(|(_, span)| self.origin().get(span));
        let mut flat: Vec<_> = leaves
            .iter()
            .zip(origins)
            .map(|((name, leaf), origin)| read(&mut graph, name, leaf, origin))
            .collect();
        masks::raise_to_floor(&mut graph, self, &mut flat);
        let outputs = match self.description.architecture {
            Architecture::User | Architecture::FeatureFunction { .. } => {
                refuse!("the policy runs your own code, which cannot go into the graph")
            }
            Architecture::Linear | Architecture::Mlp { .. } | Architecture::Cnn { .. } => {
                network::outputs(&mut graph, self, &flat)
            }
            _ => bases::outputs(&mut graph, self, &flat),
        };
        let logits = masks::logits(&mut graph, self, &flat, &outputs, masks);
        self.write_actions(&mut graph, &logits, &outputs);
        files::replace(path.as_ref(), &graph.into_bytes())
    }

    fn write_actions(&self, graph: &mut Graph, logits: &str, outputs: &str) {
        let (mut choices, mut mean) = (self.layout.choices.iter(), self.layout.logits);
        let names = named_leaves(self.action_space(), "action");
        for ((name, leaf), (_, span)) in names.into_iter().zip(self.action_space().leaf_spans()) {
            let value = if let Space::Box { low, high, .. } = leaf {
                let means = graph.slice(outputs, mean..mean + span.len());
                mean += span.len();
                let [centre, radius] = self.bounds.scaling(span);
                let scaled = graph.chain(&means, &[("Mul", &radius), ("Add", &centre)]);
                bounded(graph, &scaled, leaf, [low, high])
            } else {
                let choose = |(_, span): &(usize, std::ops::Range<usize>)| {
                    let own = graph.slice(logits, span.clone());
                    graph.with("ArgMax", &[&own], &[("axis", &[1])])
                };
                let indices: Vec<_> = choices.by_ref().take(span.len()).map(choose).collect();
                let (indices, starts) = (graph.concat(&indices), graph.integers(starts(leaf)));
                graph.apply("Add", &[&indices, &starts])
            };
            graph.output(&value, &name, dtype(leaf), leaf.shape());
        }
    }
}

/// `value` within the bounds of `leaf`, and rounded if that holds whole numbers.
fn bounded(graph: &mut Graph, value: &str, leaf: &Space, bounds: [&Vec<f64>; 2]) -> String {
    let mut value = value.to_owned();
    if matches!(leaf.elements().first(), Some(Element::Real { whole: true, .. })) {
        // ONNX's own rounding takes halves to the even number.
        let (sign, size) = (graph.apply("Sign", &[&value]), graph.apply("Abs", &[&value]));
        let raised = graph.chain(&size, &[("Add", &[0.5])]);
        let size = graph.apply("Floor", &[&raised]);
        value = graph.apply("Mul", &[&sign, &size]);
    }
    // In doubles, which hold every bound exactly.
    value = graph.cast(&value, Dtype::Float64);
    for (operator, bounds) in ["Max", "Min"].into_iter().zip(bounds) {
        let bounds = graph.constant(Dtype::Float64, &[bounds.len()], bounds);
        value = graph.apply(operator, &[&value, &bounds]);
    }
    value
}

/// The leaves, with names such as `observation.arm.0`.
fn named_leaves<'a>(space: &'a Space, name: &str) -> Vec<(String, &'a Space)> {
    match space {
        Space::Tuple(parts) => parts
            .iter()
            .enumerate()
            .flat_map(|(index, part)| named_leaves(part, &format!("{name}.{index}")))
            .collect(),
        Space::Dict(parts) => {
            parts.iter().flat_map(|(key, part)| named_leaves(part, &format!("{name}.{key}"))).collect()
        }
        leaf => vec![(name.into(), leaf)],
    }
}

fn dtype(leaf: &Space) -> Dtype {
    match *leaf {
        Space::Box { dtype, .. } | Space::Discrete { dtype, .. } | Space::MultiDiscrete { dtype, .. } => {
            dtype
        }
        _ => Dtype::Int8,
    }
}

/// The first value of each discrete element, or one for all.
fn starts(leaf: &Space) -> Vec<i64> {
    match leaf {
        Space::Discrete { start, .. } => vec![*start],
        Space::MultiDiscrete { start, .. } => start.clone(),
        _ => vec![0],
    }
}

/// Adds the input for `leaf`, and gives its flat form.
fn read(graph: &mut Graph, name: &str, leaf: &Space, origin: Option<&[f64]>) -> String {
    let input = graph.input(name, dtype(leaf), leaf.shape());
    let mut flat = graph.reshape(&input, &[leaf.width()]);
    let (common, start) = match (leaf, origin.filter(|origin| origin.iter().any(|&value| value != 0.0))) {
        (Space::Box { .. }, None) => return graph.cast(&flat, Dtype::Float32),
        (Space::Box { dtype: Dtype::Float16 | Dtype::Float32 | Dtype::Float64, .. }, Some(origin)) => {
            (Dtype::Float64, graph.constant(Dtype::Float64, &[origin.len()], origin))
        }
        // An origin beyond `i64` wraps as the cast of the values does.
        (_, Some(origin)) => (Dtype::Int64, graph.integers(origin.iter().map(|&value| value as i128 as i64))),
        (_, None) => (Dtype::Int64, graph.integers(starts(leaf))),
    };
    let values = graph.cast(&flat, common);
    flat = graph.apply("Sub", &[&values, &start]);
    graph.cast(&flat, Dtype::Float32)
}
