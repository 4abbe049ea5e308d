//! Filming a policy.

use std::path::Path;

use gif::{Encoder, Repeat};
use surefoot_base::{Error, Result, Watch, files, refuse};
use surefoot_env::Frame;

use crate::environment::Environment;
use crate::evaluate::{EvalOptions, Evaluation, run_episodes};
use crate::policy::Policy;

/// The film ends after this many frames, even if the episodes do not.
pub const MAX_FRAMES: usize = 3000;
/// The least time for which a frame is shown, in GIF's hundredths of a second. Viewers slow down anything under 2.
const MIN_DELAY: f64 = 3.5;
/// Of 1 to 30: how roughly a palette is fitted to a picture of more than 256 colours.
const PALETTE_SPEED: i32 = 20;

/// Runs episodes as [`evaluate`](crate::evaluate) does, and writes them to `path` as a GIF that plays in real time.
///
/// Returns their scores and the number of frames.
pub fn play(
    policy: &Policy,
    env: &Environment,
    options: EvalOptions,
    path: &Path,
    watch: &dyn Watch,
) -> Result<(Evaluation, usize)> {
    if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gif")) {
        refuse!("the video is a GIF, so its name must end in .gif, and {} does not", path.display());
    }
    let env = env.for_run(policy.description.seed, None)?;
    let (mut film, envs) = (Film::default(), env.0.rendering_env(options.time_limit(policy)?)?);
    let evaluation = run_episodes(policy, envs, options, watch, |envs| {
        if film.skip > 0 || film.frames == MAX_FRAMES {
            film.skip = film.skip.saturating_sub(1);
            return Ok(());
        }
        let Some(frame) = envs.render(0)? else {
            refuse!(
                "the environment makes no pictures: it needs a `render` method, with render_mode=\"rgb_array\" in Python"
            )
        };
        film.add(&frame)
            .map_err(|reason| Error::Env(format!("the picture cannot go into a GIF: {reason}").into()))
    })?;
    let bytes =
        film.encoder.map(|(encoder, _)| encoder.into_inner()).transpose().map_err(Error::format(path))?;
    files::replace(path, &bytes.unwrap_or_default())?;
    Ok((evaluation, film.frames))
}

#[derive(Default)]
struct Film {
    /// With the width and the height.
    encoder: Option<(Encoder<Vec<u8>>, [u16; 2])>,
    frames: usize,
    /// The steps to let pass before the next frame.
    skip: u64,
    /// The film's exact length, in hundredths of a second.
    time: f64,
}

impl Film {
    fn add(&mut self, picture: &Frame) -> Result<(), Box<dyn std::error::Error>> {
        let size = [u16::try_from(picture.width)?, u16::try_from(picture.height)?];
        let (encoder, first_size) = match &mut self.encoder {
            Some(started) => started,
            none => {
                let mut encoder = Encoder::new(Vec::new(), size[0], size[1], &[])?;
                encoder.set_repeat(Repeat::Infinite)?;
                none.insert((encoder, size))
            }
        };
        if size != *first_size
            || picture.rgb.len() != 3 * picture.width * picture.height
            || picture.rgb.is_empty()
        {
            return Err(format!("it is empty, or its size is not {first_size:?} like the first one's").into());
        }
        let step = 100.0 / if picture.steps_per_second > 0.1 { picture.steps_per_second } else { 30.0 };
        let steps = (MIN_DELAY / step).round().max((2.0 / step).ceil());
        let mut frame = gif::Frame::from_rgb_speed(size[0], size[1], &picture.rgb, PALETTE_SPEED);
        frame.delay = ((self.time + steps * step).round() - self.time.round()) as u16;
        (self.time, self.skip, self.frames) =
            (self.time + steps * step, (steps as u64).saturating_sub(1), self.frames + 1);
        Ok(encoder.write_frame(&frame)?)
    }
}
