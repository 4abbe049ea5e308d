//! Opening a policy file of format version 1.

use serde_json::{Value, json};

use crate::archive::add_missing;

/// Adds what the header lacks, so that the policy acts as it did.
pub(super) fn upgrade_header(header: &mut Value) {
    add_missing(
        header,
        json!({"has_met_masks": false, "has_tails": false, "has_action_ranges": false, "origin": []}),
    );
    let Some(description) = header.get_mut("description") else { return };
    // A mask in the observation was only a feature.
    add_missing(description, json!({"obeys_observed_mask": false, "images": [], "has_value": false}));
    for image in description.get_mut("images").and_then(Value::as_array_mut).into_iter().flatten() {
        // Convolutions stopped short of the edges that their strides missed.
        add_missing(image, json!({"reaches_edges": false}));
    }
}
