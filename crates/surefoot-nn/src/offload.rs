//! A model whose passes run in another engine, such as PyTorch on a GPU.
//!
//! The parameters stay here, so optimisers, line searches and files treat it like any other model.

use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::buffer::Buffer;
use crate::kernel::pixels::PixelScale;
use crate::layout::TensorLayout;
use crate::model::{Grain, Model, Tape, Workspace};

/// Something that lives in an [`Engine`].
pub type Handle = Arc<dyn Any + Send + Sync>;
/// Why an [`Engine`] could not do a pass.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Up to this many rows, as in acting, the trip to a device costs more than a native pass.
const NATIVE_ROWS: usize = 64;
/// The inputs in one tile, which bounds the device's memory for activations.
const TILE_FLOATS: usize = 1 << 24;

/// A tensor that is no parameter, such as a torch buffer. It may have any type and any values.
#[derive(Clone, Debug)]
pub struct FixedTensor {
    /// Its name in files.
    pub name: String,
    /// The type of an element, by its name in the safetensors format.
    pub dtype: String,
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// The elements, row-major and little-endian.
    pub bytes: Vec<u8>,
}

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

/// The three passes of one network, somewhere else.
pub trait Engine: Send + Sync {
    /// Takes in flat parameters.
    fn load(&self, parameters: &[f32], pixels: Option<&PixelScale>) -> Result<Handle, Failure>;

    /// Takes in rows of inputs.
    fn upload(&self, inputs: &[f32]) -> Result<Handle, Failure>;

    /// Writes the `outputs` of some `rows` of uploaded `inputs`, and returns the pass for the other two.
    fn forward(
        &self,
        weights: &Handle,
        inputs: &Handle,
        rows: &[u32],
        outputs: &mut [f32],
    ) -> Result<Handle, Failure>;

    /// Adds Jᵀ·`cotangent` to `gradient`.
    fn backward(&self, pass: &Handle, cotangent: &[f32], gradient: &mut [f32]) -> Result<(), Failure>;

    /// Writes J·`direction` to `outputs`.
    fn tangent(&self, pass: &Handle, direction: &[f32], outputs: &mut [f32]) -> Result<(), Failure>;

    /// Takes in other values for its fixed tensors, and returns them in its own types.
    fn restore(&self, tensors: &[FixedTensor]) -> Result<Vec<FixedTensor>, Failure>;
}

#[derive(Clone)]
enum Home {
    /// The same network, which can run here too.
    Native(Box<dyn Model>),
    Foreign(Foreign),
}

#[derive(Default)]
struct Cache {
    weights: Option<Handle>,
    /// The address and length of the inputs that are held, and the engine's copy once it is needed.
    held: Option<((usize, usize), Option<Handle>)>,
    failure: Option<Failure>,
}

/// See the module. A pass that fails gives zeros, and [`Model::take_failure`] then says why.
pub struct Offloaded {
    engine: Arc<dyn Engine>,
    home: Home,
    widths: (usize, usize),
    pixels: Option<Arc<PixelScale>>,
    cache: Mutex<Cache>,
}

fn identity(inputs: &[f32]) -> (usize, usize) {
    (inputs.as_ptr().addr(), inputs.len())
}

impl Offloaded {
    /// `model`, learning in `engine`, which must compute the same function of the same flat parameters.
    pub fn mirror(engine: Arc<dyn Engine>, model: Box<dyn Model>) -> Self {
        let widths = (model.inputs(), model.outputs());
        Self { engine, home: Home::Native(model), widths, pixels: None, cache: Mutex::default() }
    }

    /// A network that only `engine` can run, with the given floats in a row of inputs and of outputs.
    pub fn foreign(engine: Arc<dyn Engine>, widths: (usize, usize), network: Foreign) -> Self {
        Self { engine, home: Home::Foreign(network), widths, pixels: None, cache: Mutex::default() }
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

    fn is_held(&self, inputs: &[f32]) -> bool {
        self.cache().held.as_ref().is_some_and(|(held, _)| *held == identity(inputs))
    }

    // The lock is never held across a call to the engine, which may wait for an interpreter.
    fn run(&self, inputs: &[f32], rows: &[u32], outputs: &mut [f32]) -> Result<Handle, Failure> {
        let loaded = self.cache().weights.clone();
        let weights =
            loaded.map_or_else(|| self.engine.load(self.parameters(), self.pixels.as_deref()), Ok)?;
        self.cache().weights = Some(weights.clone());
        if !self.is_held(inputs) {
            let width = self.inputs();
            let own: Vec<f32> =
                rows.iter().flat_map(|&row| &inputs[row as usize * width..][..width]).copied().collect();
            let all: Vec<u32> = (0..rows.len() as u32).collect();
            return self.engine.forward(&weights, &self.engine.upload(&own)?, &all, outputs);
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
    fn inputs(&self) -> usize {
        self.widths.0
    }

    fn outputs(&self) -> usize {
        self.widths.1
    }

    fn parameters(&self) -> &[f32] {
        match &self.home {
            Home::Native(model) => model.parameters(),
            Home::Foreign(network) => &network.parameters,
        }
    }

    fn edit(&mut self, change: &mut dyn FnMut(&mut [f32])) {
        self.forget_weights();
        match &mut self.home {
            Home::Native(model) => model.edit(change),
            Home::Foreign(network) => change(&mut network.parameters),
        }
    }

    fn tensors(&self) -> Vec<TensorLayout> {
        match &self.home {
            Home::Native(model) => model.tensors(),
            Home::Foreign(network) => network.tensors.clone(),
        }
    }

    fn fixed_tensors(&self) -> &[FixedTensor] {
        match &self.home {
            Home::Native(_) => &[],
            Home::Foreign(network) => &network.fixed,
        }
    }

    fn restore_fixed_tensors(&mut self, tensors: &[FixedTensor]) -> Result<(), Failure> {
        if let Home::Foreign(network) = &mut self.home {
            network.fixed = self.engine.restore(tensors)?.into();
        }
        Ok(())
    }

    fn forward(
        &self,
        inputs: &[f32],
        rows: &[u32],
        tape: &mut Tape,
        workspace: &mut Workspace,
        outputs: &mut [f32],
    ) {
        tape.foreign = None;
        if let Home::Native(model) = &self.home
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
        match (&tape.foreign, &self.home) {
            (Some(pass), _) => self.note(self.engine.backward(pass, cotangent, gradient), gradient),
            (None, Home::Native(model)) if tape.rows > 0 => {
                model.backward(tape, workspace, cotangent, gradient)
            }
            _ => {}
        }
    }

    fn tangent(&self, tape: &Tape, workspace: &mut Workspace, direction: &[f32], outputs: &mut [f32]) {
        match (&tape.foreign, &self.home) {
            (Some(pass), _) => self.note(self.engine.tangent(pass, direction, outputs), outputs),
            (None, Home::Native(model)) if tape.rows > 0 => {
                model.tangent(tape, workspace, direction, outputs)
            }
            _ => outputs.fill(0.0),
        }
    }

    fn grain(&self) -> Grain {
        let tile_rows = (TILE_FLOATS / self.inputs()).clamp(64, 1 << 16);
        Grain { tile_rows, shard_rows: usize::MAX, pair_rows: usize::MAX, row_work: 0 }
    }

    fn scale_pixels(&mut self, scale: Option<Arc<PixelScale>>) {
        self.forget_weights();
        if let Home::Native(model) = &mut self.home {
            model.scale_pixels(scale.clone());
        }
        self.pixels = scale;
    }

    fn hold(&self, inputs: Option<&[f32]>) {
        let _released =
            std::mem::replace(&mut self.cache().held, inputs.map(|inputs| (identity(inputs), None)));
    }

    fn take_failure(&self) -> Option<Failure> {
        self.cache().failure.take()
    }

    fn rescale_outputs(&mut self, first: usize, factor: f32, shift: f32) -> bool {
        self.forget_weights();
        match &mut self.home {
            Home::Native(model) => model.rescale_outputs(first, factor, shift),
            Home::Foreign(Foreign { parameters, output_layer: Some(layer), .. }) if first == 0 => {
                layer.rescale(parameters, factor, shift);
                true
            }
            Home::Foreign(_) => false,
        }
    }

    fn duplicate(&self) -> Box<dyn Model> {
        let cache = Mutex::new(Cache { weights: self.cache().weights.clone(), ..Cache::default() });
        let (engine, home, pixels) = (self.engine.clone(), self.home.clone(), self.pixels.clone());
        Box::new(Self { engine, home, widths: self.widths, pixels, cache })
    }
}
