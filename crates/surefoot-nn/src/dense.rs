//! One fully connected layer: where its parameters lie, and its share of each pass.

use std::ops::Range;

use surefoot_simd::SimdLevel;

use crate::activation::Activation;
use crate::buffer::{Buffer, padded, stride};
use crate::kernel::narrow::{add_dots, add_rows};
use crate::kernel::places::Strided;
use crate::kernel::product::{Finish, Product, Start};
use crate::kernel::transpose::transpose;
use crate::layout::TensorLayout;
use crate::model::CACHED_PARAMETERS;
use crate::row_layer::{LayerInputs, RowLayer};

/// Up to this many outputs, dot products beat a product that leaves most lanes empty.
const NARROW_OUTPUTS: usize = 4;
const BAND_ROWS: usize = 96;

/// z = x·W + b, on rows that are [`stride`] floats apart.
///
/// An activation between two dense layers is fused with both: the first applies it, and the second its slope.
#[derive(Clone, Debug)]
pub(crate) struct Dense {
    name: String,
    /// The fused activations before it and after it.
    before: Option<Activation>,
    after: Option<Activation>,
    pub inputs: usize,
    pub outputs: usize,
    /// A narrow layer stores a row of weights per output; any other stores a row per input.
    narrow: bool,
    weights: Range<usize>,
    pub bias: Range<usize>,
    level: SimdLevel,
}

impl Dense {
    /// A layer whose parameters start at `offset`.
    pub fn new(
        name: &str,
        [inputs, outputs]: [usize; 2],
        [before, after]: [Option<Activation>; 2],
        offset: usize,
        level: SimdLevel,
    ) -> Self {
        // Dot products apply no activation.
        let narrow = after.is_none() && outputs <= NARROW_OUTPUTS;
        let end = offset + if narrow { outputs * stride(inputs) } else { inputs * stride(outputs) };
        Self {
            name: name.into(),
            before,
            after,
            inputs,
            outputs,
            narrow,
            weights: offset..end,
            bias: end..end + padded(outputs),
            level,
        }
    }

    /// The layer's part of the flat parameters.
    pub fn span(&self) -> Range<usize> {
        self.weights.start..self.bias.end
    }

    /// The distances between the weights of neighbouring outputs, and of neighbouring inputs.
    fn strides(&self) -> [usize; 2] {
        if self.narrow { [stride(self.inputs), 1] } else { [1, stride(self.outputs)] }
    }

    /// Makes each output y from `first` on into `factor`·y + `shift`.
    pub fn rescale(&self, flat: &mut [f32], first: usize, factor: f32, shift: f32) {
        let [down, across] = self.strides();
        for output in first..self.outputs {
            (0..self.inputs)
                .for_each(|input| flat[self.weights.start + output * down + input * across] *= factor);
            let bias = &mut flat[self.bias.start + output];
            *bias = factor * *bias + shift;
        }
    }

    /// z = finish(x·W + b), with W and b taken from `flat`.
    fn affine(&self, flat: &[f32], rows: usize, x: &[f32], finish: Finish, z: &mut [f32]) {
        let bias = &flat[self.bias.clone()];
        if self.narrow {
            let bias: &[f32; NARROW_OUTPUTS] = bias.first_chunk().expect("the bias is padded");
            for row in 0..rows {
                z[row * stride(self.outputs)..][..NARROW_OUTPUTS].copy_from_slice(bias);
            }
        }
        self.multiply(flat, rows, x, Start::Bias(bias), finish, z);
    }

    /// z = finish(z + x·W), with W taken from `flat`.
    fn add_linear(&self, flat: &[f32], rows: usize, x: &[f32], finish: Finish, z: &mut [f32]) {
        self.multiply(flat, rows, x, Start::Keep, finish, z);
    }

    fn multiply(&self, flat: &[f32], rows: usize, x: &[f32], start: Start, finish: Finish, z: &mut [f32]) {
        let weights = &flat[self.weights.clone()];
        let (x_stride, z_stride) = (stride(self.inputs), stride(self.outputs));
        if self.narrow {
            return add_dots(self.level, &x[..rows * x_stride], weights, self.inputs, z, z_stride);
        }
        Product {
            rows,
            depth: self.inputs,
            columns: padded(self.outputs),
            a: x,
            b: weights,
            b_stride: z_stride,
            places: Strided { a: (x_stride, 1), c: z_stride },
            start,
            finish,
        }
        .write_in_slices(self.level, z);
    }

    /// dx = finish(dz·Wᵀ)
    fn pull_back(&self, transposed: &[f32], rows: usize, dz: &[f32], finish: Finish, dx: &mut [f32]) {
        Product {
            rows,
            depth: self.outputs,
            columns: padded(self.inputs),
            a: dz,
            b: transposed,
            b_stride: stride(self.inputs),
            places: Strided { a: (stride(self.outputs), 1), c: stride(self.inputs) },
            start: Start::Zero,
            finish,
        }
        .write_in_slices(self.level, dx);
    }

    /// Adds xᵀ·dz to the weights' part of `gradient`, and the rows of dz to the bias's.
    fn add_gradient(&self, rows: usize, x: &[f32], dz: &[f32], gradient: &mut [f32]) {
        let (input_side, output_side) = ((x, self.inputs), (dz, self.outputs));
        let ((a, height), (b, width)) =
            if self.narrow { (output_side, input_side) } else { (input_side, output_side) };
        // A gradient that is not in cache arrives while the sums are made, if it is added last.
        let (start, finish) = if gradient.len() > CACHED_PARAMETERS {
            (Start::Zero, Finish::Add)
        } else {
            (Start::Keep, Finish::Store)
        };
        // In bands, so that a band of A stays in cache while the panels of B go by.
        for top in (0..height).step_by(BAND_ROWS) {
            Product {
                rows: BAND_ROWS.min(height - top),
                depth: rows,
                columns: padded(width),
                a: &a[top..],
                b,
                b_stride: stride(width),
                places: Strided { a: (1, stride(height)), c: stride(width) },
                start,
                finish,
            }
            .write(self.level, &mut gradient[self.weights.clone()][top * stride(width)..]);
        }
        let dz_stride = stride(self.outputs);
        add_rows(self.level, &dz[..rows * dz_stride], dz_stride, &mut gradient[self.bias.clone()]);
    }
}

impl RowLayer for Dense {
    fn widths(&self) -> [usize; 2] {
        [self.inputs, self.outputs]
    }

    fn tensors(&self) -> Vec<TensorLayout> {
        let name = &self.name;
        let weight = TensorLayout {
            name: format!("{name}.weight"),
            shape: vec![self.outputs, self.inputs],
            offset: self.weights.start,
            strides: self.strides().into(),
        };
        vec![weight, TensorLayout::vector(format!("{name}.bias"), self.outputs, self.bias.start)]
    }

    /// Writes the weights with a row per output, as [`Dense::pull_back`] needs them.
    fn prepare(&self, flat: &[f32], transposed: &mut Buffer) {
        if self.narrow {
            transposed.grow(self.weights.len()).copy_from_slice(&flat[self.weights.clone()]);
            return;
        }
        let (from, to_stride) = (&flat[self.weights.clone()], stride(self.inputs));
        let to = transposed.grow(padded(self.outputs) * to_stride);
        transpose(self.level, (self.inputs, padded(self.outputs)), from, stride(self.outputs), to, to_stride);
    }

    fn forward(&self, LayerInputs { flat, rows, x }: LayerInputs, y: &mut [f32]) {
        self.affine(flat, rows, x, Finish::activate(self.after), y);
    }

    fn backward(
        &self,
        LayerInputs { rows, x, .. }: LayerInputs,
        _: &[f32],
        transposed: &[f32],
        dz: &[f32],
        gradient: &mut [f32],
        dx: Option<&mut [f32]>,
    ) {
        self.add_gradient(rows, x, dz, gradient);
        if let Some(dx) = dx {
            self.pull_back(transposed, rows, dz, Finish::chain(self.before, x), dx);
        }
    }

    /// dz = x·dW + db + dx·W
    fn tangent(
        &self,
        LayerInputs { flat, rows, x }: LayerInputs,
        y: &[f32],
        direction: &[f32],
        dx: Option<&[f32]>,
        dy: &mut [f32],
    ) {
        let finish = Finish::chain(self.after, y);
        self.affine(direction, rows, x, if dx.is_some() { Finish::Store } else { finish }, dy);
        if let Some(dx) = dx {
            self.add_linear(flat, rows, dx, finish, dy);
        }
    }
}
