//! A model whose passes run in another engine, such as PyTorch on a GPU.
//!
//! The parameters stay here, so optimisers, line searches and files treat it like any other model.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::buffer::Buffer;
use crate::engine::{Engine, Failure, FixedTensor, Handle};
use crate::kernel::pixels::PixelScale;
use crate::layout::TensorLayout;
use crate::model::{Granularity, Model, Tape, Workspace};
use crate::rows::{RowWidth, RowsRef};

/// Up to this many rows, as in acting, the trip to a device costs more than a native pass.
const NATIVE_ROWS: usize = 64;
/// The bytes of input in one tile, which bounds the device's memory for activations.
const TILE_BYTES: usize = 1 << 26;

/// An affine last layer among flat parameters: outputs = `gain`·((weights + `offset`)·features + biases).
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct OutputLayer {
    pub weights: Range<usize>,
    pub biases: Range<usize>,
    pub gain: f32,
    pub offset: f32,
}

impl OutputLayer {
    fn rescale(&self, flat: &mut [f32], factor: f32, shift: f32) {
        flat[self.weights.clone()].iter_mut().for_each(|w| *w = factor * (*w + self.offset) - self.offset);
        flat[self.biases.clone()].iter_mut().for_each(|b| *b = factor * *b + shift / self.gain);
    }
}

/// What is known here of a network that only an [`Engine`] can run.
#[derive(Clone)]
pub struct Foreign {
    /// Where its tensors lie in the `parameters`.
    pub tensors: Vec<TensorLayout>,
    /// The flat parameters.
    pub parameters: Buffer,
    /// A copy of the engine's other tensors.
    pub fixed: Arc<[FixedTensor]>,
    /// Without one, its outputs cannot be rescaled.
    pub output_layer: Option<OutputLayer>,
}

#[derive(Clone)]
enum Location {
    /// The same network, which can run here too.
    Native(Box<dyn Model>),
    Foreign(Foreign),
}

#[derive(Default)]
struct Cache {
    weights: Option<Handle>,
    /// The addresses and number of the inputs that are held, and the engine's copy once it is needed.
    held: Option<([usize; 3], Option<Handle>)>,
    failure: Option<Failure>,
}

/// See the module. A pass that fails gives zeros, and [`Model::take_failure`] then says why.
pub struct Offloaded {
    engine: Arc<dyn Engine>,
    location: Location,
    widths: (RowWidth, usize),
    pixels: Option<Arc<PixelScale>>,
    cache: Mutex<Cache>,
}

fn identity(inputs: RowsRef) -> [usize; 3] {
    [inputs.pixels.as_ptr().addr(), inputs.floats.as_ptr().addr(), inputs.count()]
}

impl Offloaded {
    /// `model`, learning in `engine`, which must compute the same function of the same flat parameters.
    pub fn mirror(engine: Arc<dyn Engine>, model: Box<dyn Model>) -> Self {
        let widths = (model.inputs(), model.outputs());
        Self { engine, location: Location::Native(model), widths, pixels: None, cache: Mutex::default() }
    }

    /// A network that only `engine` can run, with the given widths of a row of inputs and of outputs.
    pub fn foreign(engine: Arc<dyn Engine>, widths: (RowWidth, usize), network: Foreign) -> Self {
        Self { engine, location: Location::Foreign(network), widths, pixels: None, cache: Mutex::default() }
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note(&self, outcome: Result<(), Failure>, outputs: &mut [f32]) {
        if let Err(failure) = outcome {
            outputs.fill(0.0);
            self.cache().failure.get_or_insert(failure);
        }
    }

    fn is_held(&self, inputs: RowsRef) -> bool {
        self.cache().held.as_ref().is_some_and(|(held, _)| *held == identity(inputs))
    }

    // The lock is never held across a call to the engine, which may wait for an interpreter.
    fn run(&self, inputs: RowsRef, rows: &[u32], outputs: &mut [f32]) -> Result<Handle, Failure> {
        let loaded = self.cache().weights.clone();
        let weights =
            loaded.map_or_else(|| self.engine.load(self.parameters(), self.pixels.as_deref()), Ok)?;
        self.cache().weights = Some(weights.clone());
        if !self.is_held(inputs) {
            let own = inputs.gather(rows.iter().map(|&row| row as usize));
            let all: Vec<u32> = (0..rows.len() as u32).collect();
            return self.engine.forward(&weights, &self.engine.upload(own.view())?, &all, outputs);
        }
        let uploaded = self.cache().held.clone().and_then(|(_, copy)| copy);
        let copy = uploaded.map_or_else(|| self.engine.upload(inputs), Ok)?;
        self.cache().held = Some((identity(inputs), Some(copy.clone())));
        self.engine.forward(&weights, &copy, rows, outputs)
    }

    fn forget_weights(&mut self) {
        let _stale = self.cache().weights.take();
    }
}

impl Model for Offloaded {
    fn inputs(&self) -> RowWidth {
        self.widths.0
    }

    fn outputs(&self) -> usize {
        self.widths.1
    }

    fn parameters(&self) -> &[f32] {
        match &self.location {
            Location::Native(model) => model.parameters(),
            Location::Foreign(network) => &network.parameters,
        }
    }

    fn edit(&mut self, change: &mut dyn FnMut(&mut [f32])) {
        self.forget_weights();
        match &mut self.location {
            Location::Native(model) => model.edit(change),
            Location::Foreign(network) => change(&mut network.parameters),
        }
    }

    fn tensors(&self) -> Vec<TensorLayout> {
        match &self.location {
            Location::Native(model) => model.tensors(),
            Location::Foreign(network) => network.tensors.clone(),
        }
    }

    fn fixed_tensors(&self) -> &[FixedTensor] {
        match &self.location {
            Location::Native(_) => &[],
            Location::Foreign(network) => &network.fixed,
        }
    }

    fn restore_fixed_tensors(&mut self, tensors: &[FixedTensor]) -> Result<(), Failure> {
        if let Location::Foreign(network) = &mut self.location {
            network.fixed = self.engine.restore(tensors)?.into();
        }
        Ok(())
    }

    fn forward(
        &self,
        inputs: RowsRef,
        rows: &[u32],
        tape: &mut Tape,
        workspace: &mut Workspace,
        outputs: &mut [f32],
    ) {
        tape.foreign = None;
        if let Location::Native(model) = &self.location
            && rows.len() <= NATIVE_ROWS
            && !self.is_held(inputs)
        {
            return model.forward(inputs, rows, tape, workspace, outputs);
        }
        *tape = Tape::default();
        if self.cache().failure.is_some() {
            return outputs.fill(0.0);
        }
        let outcome = self.run(inputs, rows, outputs).map(|pass| tape.foreign = Some(pass));
        self.note(outcome, outputs);
    }

    fn backward(&self, tape: &Tape, workspace: &mut Workspace, cotangent: &[f32], gradient: &mut [f32]) {
        match (&tape.foreign, &self.location) {
            (Some(pass), _) => self.note(self.engine.backward(pass, cotangent, gradient), gradient),
            (None, Location::Native(model)) if tape.rows > 0 => {
                model.backward(tape, workspace, cotangent, gradient)
            }
            _ => {}
        }
    }

    fn tangent(&self, tape: &Tape, workspace: &mut Workspace, direction: &[f32], outputs: &mut [f32]) {
        match (&tape.foreign, &self.location) {
            (Some(pass), _) => self.note(self.engine.tangent(pass, direction, outputs), outputs),
            (None, Location::Native(model)) if tape.rows > 0 => {
                model.tangent(tape, workspace, direction, outputs)
            }
            _ => outputs.fill(0.0),
        }
    }

    fn granularity(&self) -> Granularity {
        let tile_rows = (TILE_BYTES / self.inputs().bytes()).clamp(64, 1 << 16);
        Granularity { tile_rows, shard_rows: usize::MAX, pair_rows: usize::MAX, row_work: 0 }
    }

    fn scale_pixels(&mut self, scale: Option<Arc<PixelScale>>) {
        self.forget_weights();
        if let Location::Native(model) = &mut self.location {
            model.scale_pixels(scale.clone());
        }
        self.pixels = scale;
    }

    fn hold(&self, inputs: Option<RowsRef>) {
        let _released =
            std::mem::replace(&mut self.cache().held, inputs.map(|inputs| (identity(inputs), None)));
    }

    fn take_failure(&self) -> Option<Failure> {
        self.cache().failure.take()
    }

    fn rescale_outputs(&mut self, first: usize, factor: f32, shift: f32) -> bool {
        self.forget_weights();
        match &mut self.location {
            Location::Native(model) => model.rescale_outputs(first, factor, shift),
            Location::Foreign(Foreign { parameters, output_layer: Some(layer), .. }) if first == 0 => {
                layer.rescale(parameters, factor, shift);
                true
            }
            Location::Foreign(_) => false,
        }
    }

    fn duplicate(&self) -> Box<dyn Model> {
        let cache = Mutex::new(Cache { weights: self.cache().weights.clone(), ..Cache::default() });
        let (engine, location, pixels) = (self.engine.clone(), self.location.clone(), self.pixels.clone());
        Box::new(Self { engine, location, widths: self.widths, pixels, cache })
    }
}
