//! Forbidding actions in the graph.

use std::ops::Range;

use surefoot_env::Dtype;

use super::graph::Graph;
use crate::policy::action_layout::FORBIDDEN;
use crate::policy::observed_mask::MaskArray;
use crate::policy::{ObservedMask, Policy};

/// Each array of the policy's observed mask, with the number of the input that it is in, and its place there.
fn arrays(policy: &Policy) -> impl Iterator<Item = (&MaskArray, usize, Range<usize>)> {
    let spans = policy.observation_space().leaf_spans();
    policy.observed_mask.iter().flat_map(|mask| &mask.arrays).map(move |array| {
        let leaf = spans.partition_point(|(_, span)| span.end < array.columns.end);
        let start = spans[leaf].1.start;
        (array, leaf, array.columns.start - start..array.columns.end - start)
    })
}

/// Makes the additive masks among the `flat` inputs finite.
pub(super) fn raise_to_floor(graph: &mut Graph, policy: &Policy, flat: &mut [String]) {
    for (_, leaf, _) in arrays(policy).filter(|(array, ..)| array.may_be_additive) {
        flat[leaf] = graph.chain(&flat[leaf], &[("Max", &[ObservedMask::FLOOR])]);
    }
}

/// The logits among the `outputs`, without what the `flat` inputs forbid, nor a new input if `takes_mask`.
pub(super) fn logits(
    graph: &mut Graph,
    policy: &Policy,
    flat: &[String],
    outputs: &str,
    takes_mask: bool,
) -> String {
    let (count, mut logits) = (policy.layout.logits, outputs.to_owned());
    if policy.observed_mask.is_some() {
        let (mut pieces, mut end) = (Vec::new(), 0);
        for (array, leaf, columns) in arrays(policy) {
            pieces.extend((end < array.logits.start).then(|| graph.slice(outputs, end..array.logits.start)));
            let values = graph.slice(&flat[leaf], columns);
            let flags = allowed(graph, &values, array.may_be_additive);
            pieces.push(forbid(graph, &flags, outputs, array.logits.clone()));
            end = array.logits.end;
        }
        pieces.extend((end < count).then(|| graph.slice(outputs, end..count)));
        logits = graph.concat(&pieces);
    }
    if takes_mask {
        let flags = graph.input("action_mask", Dtype::Bool, &[count]);
        logits = forbid(graph, &flags, &logits, 0..count);
    }
    logits
}

/// The flags that [`ObservedMask::restrict`] reads from `values`.
fn allowed(graph: &mut Graph, values: &str, may_be_additive: bool) -> String {
    let positive = graph.chain(values, &[("Greater", &[0.0])]);
    if !may_be_additive {
        return positive;
    }
    let ones = graph.cast(&positive, Dtype::Float32);
    let count = graph.sum(&ones, 1);
    let count = graph.reshape(&count, &[1]);
    let is_additive = graph.chain(&count, &[("Equal", &[0.0])]);
    let zero = graph.chain(values, &[("Equal", &[0.0])]);
    let added = graph.apply("And", &[&is_additive, &zero]);
    graph.apply("Or", &[&positive, &added])
}

fn forbid(graph: &mut Graph, flags: &str, outputs: &str, span: Range<usize>) -> String {
    let (logits, forbidden) = (graph.slice(outputs, span), graph.floats(&[FORBIDDEN]));
    graph.apply("Where", &[flags, &logits, &forbidden])
}
