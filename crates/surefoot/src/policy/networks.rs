//! Networks that another framework runs: the user's own, and the built-in ones on another device.

use std::sync::Arc;

use serde::Serialize;
use surefoot_base::{Result, refuse};
use surefoot_env::Space;
use surefoot_nn::offload::{Foreign, OutputLayer};
use surefoot_nn::{Buffer, Engine, FixedTensor, Layer, Model, Offloaded, RowWidth, TensorLayout};

use super::features::Features;
use super::image_layout::slots;
use super::{Encoder, Head};

pub use super::image_layout::Slot;

/// Which of an agent's networks is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Role {
    Policy,
    Critic,
}

/// What a network has to read and to give.
#[derive(Clone, Debug, Serialize)]
pub struct NetworkSpec {
    /// Whose it is.
    pub role: Role,
    /// The observations.
    pub space: Space,
    /// Where each leaf of that space is in a row of inputs: normalised unless it is bytes, and one-hot if discrete.
    pub slots: Vec<Slot>,
    /// A row of inputs. Any floats after the slots are an action.
    pub inputs: RowWidth,
    /// The outputs that it computes.
    pub outputs: usize,
    /// The first values of the learned constants that follow them.
    pub constants: Vec<f32>,
}

/// A built-in network, for another framework to run.
#[derive(Clone, Debug, Serialize)]
pub struct BuiltinNetwork<'a> {
    /// Its layers.
    pub layers: &'a [Layer],
    /// The length of the flat parameters.
    pub parameters: usize,
    /// About how many multiplications a row takes.
    pub row_work: usize,
}

/// The user's code that a policy may need.
#[derive(Clone, Copy, Default)]
pub(crate) struct PolicyCode<'a> {
    pub features: Option<&'a Features>,
    pub networks: Option<&'a dyn Networks>,
}

/// A network of the user's.
pub struct OwnNetwork {
    /// What runs it.
    pub engine: Arc<dyn Engine>,
    /// The name and shape of each tensor.
    pub tensors: Vec<(String, Vec<usize>)>,
    /// Their first values, one after another.
    pub values: Vec<f32>,
    /// The tensors that are no parameters.
    pub fixed: Vec<FixedTensor>,
    /// The last layer of a critic, through which it follows the scale of the rewards.
    pub output_layer: Option<OutputLayer>,
}

/// A framework that can run networks. The Python package implements it with PyTorch.
pub trait Networks: Send + Sync {
    /// The same on `device`, if there is such a thing.
    fn on(&self, device: &str) -> Result<Arc<dyn Networks>>;

    /// The user's network for the spec's role, if they have passed one.
    fn own(&self, spec: &NetworkSpec) -> Result<Option<OwnNetwork>>;

    /// An engine for a built-in network, whose `tensors` lie in the flat parameters as described.
    ///
    /// With the device `auto` there is none for a network that is faster where it is.
    fn mirror(
        &self,
        spec: &NetworkSpec,
        network: BuiltinNetwork,
        tensors: &[TensorLayout],
    ) -> Result<Option<Arc<dyn Engine>>>;
}

impl NetworkSpec {
    pub(crate) fn new(role: Role, space: &Space, encoder: &Encoder, extra: usize, head: &Head) -> Self {
        Self {
            role,
            space: space.clone(),
            slots: slots(space, encoder.image_layout().map_or(&[], |image_layout| &image_layout.images)),
            inputs: RowWidth { floats: encoder.width.floats + extra, ..encoder.width },
            outputs: head.outputs,
            constants: vec![head.constant; head.constants],
        }
    }

    /// The user's network as a model.
    pub(crate) fn own(&self, networks: Option<&dyn Networks>) -> Result<Box<dyn Model>> {
        let Some(OwnNetwork { engine, tensors, values, fixed, output_layer }) =
            networks.map(|n| n.own(self)).transpose()?.flatten()
        else {
            let role = if self.role == Role::Policy { "policy" } else { "critic" };
            refuse!(
                "the {role} is your own torch module, whose code files never hold: in Python, pass it again as `{role}`"
            );
        };
        let mut end = 0;
        let place = |(name, shape): (String, Vec<usize>)| {
            let strides = (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect();
            let tensor = TensorLayout { name, shape, offset: end, strides };
            end += tensor.size();
            tensor
        };
        let widths = (self.inputs, self.outputs + self.constants.len());
        let (tensors, parameters) = (tensors.into_iter().map(place).collect(), Buffer::from_slice(&values));
        let network = Foreign { tensors, parameters, fixed: fixed.into(), output_layer };
        let mut model = Offloaded::foreign(engine, widths, network);
        if self.role == Role::Critic {
            // Any other first values would drown small rewards.
            model.rescale_outputs(0, 0.0, 0.0);
        }
        Ok(Box::new(model))
    }

    /// Makes the `model` of these `layers` learn in `networks`. Without layers it is the user's own, and does already.
    pub(crate) fn offload(
        &self,
        networks: &dyn Networks,
        layers: &[Layer],
        model: &mut Box<dyn Model>,
    ) -> Result<()> {
        let network = BuiltinNetwork {
            layers,
            parameters: model.parameters().len(),
            row_work: model.granularity().row_work,
        };
        if !layers.is_empty()
            && let Some(engine) = networks.mirror(self, network, &model.tensors())?
        {
            *model = Box::new(Offloaded::mirror(engine, model.clone()));
        }
        Ok(())
    }
}

/// Fails if a pass of `model` has.
#[inline]
pub(crate) fn check_passes(model: &dyn Model) -> Result<()> {
    model.take_failure().map_or(Ok(()), |failure| Err(failure.into()))
}
