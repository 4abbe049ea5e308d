//! The images that the settings make a policy read, and their convolutions.

use surefoot_base::{Result, refuse};
use surefoot_env::Space;
use surefoot_settings::{ImageLayout, PolicyKind, Settings};

use crate::policy::Image;
use crate::policy::images::{MIN_SIDE, could_be_image, filter, is_bytes, is_plainly_image};

/// The default convolutions go on until no side is longer than this.
const MAX_FINAL_SIDE: usize = 12;

/// The images in a frame from `space`, those of bytes first, as they are once the frames have been stacked.
pub(super) fn find_images(space: &Space, settings: &Settings) -> Result<Vec<Image>> {
    let leaves = space.leaves();
    let those = |test: &dyn Fn(&Space) -> bool| {
        (0..leaves.len()).filter(|&leaf| test(leaves[leaf])).collect::<Vec<_>>()
    };
    let mut chosen = match settings.policy {
        PolicyKind::User => those(&is_plainly_image),
        _ if settings.is_convolutional() => those(&|leaf| could_be_image(leaf, MIN_SIDE)),
        _ => Vec::new(),
    };
    if chosen.is_empty() && settings.is_convolutional() {
        chosen = those(&|leaf| could_be_image(leaf, 3));
        if chosen.is_empty() {
            refuse!(
                "a convolutional policy needs an image, a Box of 2 to 4 axes, and the observation space is {space}"
            );
        }
    }
    chosen.sort_by_key(|&leaf| !is_bytes(leaves[leaf]));
    chosen.into_iter().map(|leaf| lay_out(leaf, leaves[leaf].shape(), settings)).collect()
}

fn lay_out(leaf: usize, shape: &[usize], settings: &Settings) -> Result<Image> {
    let (frames, axes) = shape.split_at(shape.len().saturating_sub(3));
    let frames = frames.iter().product::<usize>() * settings.frame_stack;
    let &[a, b, c] = axes else {
        return Ok(Image {
            leaf,
            planes: frames,
            height: axes[0],
            width: axes[1],
            depth: 1,
            reaches_edges: true,
        });
    };
    let are_channels = |axis: usize, side: usize| 2 * axis <= side || axis <= 4 && side > 4;
    let is_first = match settings.image_layout {
        ImageLayout::Auto if are_channels(a, b.min(c)) => true,
        ImageLayout::Auto if are_channels(c, a.min(b)) => false,
        ImageLayout::Auto => refuse!(
            "an image of shape {shape:?} could have its channels first or last: set image_layout to \"channels_first\" or \
             \"channels_last\", or policy to \"mlp\" if it is no image"
        ),
        layout => layout == ImageLayout::ChannelsFirst,
    };
    Ok(match is_first {
        true => Image { leaf, planes: frames * a, height: b, width: c, depth: 1, reaches_edges: true },
        false => Image { leaf, planes: frames, height: a, width: b, depth: c, reaches_edges: true },
    })
}

/// The convolutions for `image`, each as its channels, kernel and stride.
pub(super) fn image_filters(image: Image, settings: &Settings) -> Vec<[usize; 3]> {
    let listed = settings.conv_layers.iter().map(|filter| [filter.channels, filter.kernel, filter.stride]);
    let mut filters = match (settings.policy, image.height.min(image.width)) {
        _ if listed.len() > 0 => return listed.collect(),
        (PolicyKind::NatureCnn, _) => return vec![[32, 8, 4], [64, 4, 2], [64, 3, 1]],
        (PolicyKind::TrpoCnn, _) => return vec![[16, 4, 2]; 2],
        (_, 64..) => vec![[16, 8, 4], [32, 4, 2]],
        (_, 20..) => vec![[16, 4, 2], [32, 4, 2]],
        (_, MIN_SIDE..) => vec![[16, 3, 1], [32, 3, 2]],
        _ => vec![[16, 3, 1]],
    };
    let last = |filters: &[[usize; 3]]| {
        filters
            .iter()
            .try_fold(image.picture(), |input, &sizes| input.after(filter(sizes), image.reaches_edges))
    };
    while last(&filters)
        .is_some_and(|map| map.height.max(map.width) > MAX_FINAL_SIDE && map.height.min(map.width) >= 3)
    {
        filters.push([32, 3, 2]);
    }
    filters
}
