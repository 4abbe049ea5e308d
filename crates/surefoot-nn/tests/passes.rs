//! The three passes against a plain `f64` network and its finite differences, on every SIMD level.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use surefoot_nn::{
    Activation, Filter, Layer, Model, Network, Passes, Picture, RowWidth, Rows, RowsRef, Selection,
    SimdLevel, Tape, Team, ThreadPool, Workspace, pixels, vector,
};

const ACTIVATIONS: [Activation; 3] = [Activation::Tanh, Activation::Relu, Activation::Elu];

fn random(len: usize, scale: f32, seed: u64) -> Vec<f32> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    (0..len).map(|_| rng.random_range(-scale..scale)).collect()
}

fn widen(values: &[f32]) -> Vec<f64> {
    values.iter().map(|&value| value.into()).collect()
}

fn activate(activation: Activation, z: f64) -> f64 {
    match activation {
        Activation::Tanh => z.tanh(),
        Activation::Relu | Activation::Elu if z > 0.0 => z,
        Activation::Relu => 0.0,
        Activation::Elu => z.exp_m1(),
    }
}

/// A network's inputs, layers and constants.
#[derive(Debug)]
struct Shape {
    inputs: RowWidth,
    layers: Vec<Layer>,
    constants: usize,
}

impl Shape {
    /// The `images`' layers, and then dense ones with the `widths`.
    fn new(
        inputs: RowWidth,
        images: Vec<Layer>,
        widths: &[usize],
        function: Activation,
        constants: usize,
    ) -> Self {
        let mut layers = images;
        for (index, &outputs) in widths.iter().enumerate() {
            layers
                .extend([Layer::Dense { name: index.to_string(), outputs }, Layer::Activation { function }]);
        }
        layers.pop();
        Self { inputs, layers, constants }
    }

    fn dense(inputs: usize, widths: &[usize], function: Activation, constants: usize) -> Self {
        Self::new(RowWidth::of_floats(inputs), Vec::new(), widths, function, constants)
    }

    fn network(&self, level: SimdLevel) -> Network {
        Network::zeros(self.inputs, &self.layers, self.constants, level)
    }
}

/// The `output` map, channels-last. It takes its own parameters from the front of `rest`.
fn convolve([input, output]: [Picture; 2], filter: Filter, rest: &mut &[f64], x: &[f64]) -> Vec<f64> {
    let (Picture { planes, height, width, depth }, Filter { channels, kernel, stride }) = (input, filter);
    let patch = planes * depth * kernel * kernel;
    let (weights, bias) = (rest.split_off(..channels * patch).unwrap(), rest.split_off(..channels).unwrap());
    let unit = |at: usize| {
        let (top, left, out) =
            (at / channels / output.width * stride, at / channels % output.width * stride, at % channels);
        let (top, left) = (top.min(height - kernel), left.min(width - kernel));
        let term = |k: usize| {
            let (channel, row, column) = (k / kernel / kernel, top + k / kernel % kernel, left + k % kernel);
            weights[out * patch + k]
                * x[((channel / depth * height + row) * width + column) * depth + channel % depth]
        };
        bias[out] + (0..patch).map(term).sum::<f64>()
    };
    (0..output.size()).map(unit).collect()
}

fn reference(shape: &Shape, parameters: &[f64], inputs: &Rows) -> Vec<f64> {
    let row = |index: usize| {
        let (RowsRef { mut pixels, mut floats, .. }, mut rest) = (inputs.view().row(index), parameters);
        let (mut x, mut image, mut features) = (widen(floats), None, Vec::new());
        for layer in &shape.layers {
            match *layer {
                Layer::Image { picture, is_bytes } => {
                    image = Some(picture);
                    x = match is_bytes {
                        true => pixels
                            .split_off(..picture.size())
                            .unwrap()
                            .iter()
                            .map(|&byte| f64::from(byte) / 255.0)
                            .collect(),
                        false => widen(floats.split_off(..picture.size()).unwrap()),
                    };
                }
                Layer::Convolution { filter, reaches_edges, .. } => {
                    let input = image.unwrap();
                    image = input.after(filter, reaches_edges);
                    x = convolve([input, image.unwrap()], filter, &mut rest, &x);
                }
                Layer::Flatten => features.append(&mut x),
                Layer::Concatenate => x = [&features[..], &widen(floats)].concat(),
                Layer::Dense { outputs, .. } => {
                    let (weights, bias) =
                        (rest.split_off(..outputs * x.len()).unwrap(), rest.split_off(..outputs).unwrap());
                    let unit = |(weights, bias): (&[f64], &f64)| {
                        bias + weights.iter().zip(&x).map(|(w, x)| w * x).sum::<f64>()
                    };
                    x = weights.chunks(x.len()).zip(bias).map(unit).collect();
                }
                Layer::Activation { function } => x.iter_mut().for_each(|z| *z = activate(function, *z)),
            }
        }
        [&x, rest].concat()
    };
    (0..inputs.view().count()).flat_map(row).collect()
}

/// J·direction by central differences of the reference.
fn difference(shape: &Shape, parameters: &[f32], direction: &[f32], inputs: &Rows) -> Vec<f64> {
    const STEP: f64 = 1e-8;
    let at = |step: f64| {
        let moved: Vec<f64> =
            widen(parameters).iter().zip(widen(direction)).map(|(p, d)| p + step * d).collect();
        reference(shape, &moved, inputs)
    };
    at(STEP).iter().zip(at(-STEP)).map(|(up, down)| (up - down) / (2.0 * STEP)).collect()
}

fn assert_close(actual: &[f32], expected: &[f64], context: &str) {
    assert_eq!(actual.len(), expected.len(), "{context}");
    let size = expected.iter().fold(1e-3, |size, value| value.abs().max(size));
    for (index, (&actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!(
            (f64::from(actual) - expected).abs() < 2e-5 * size,
            "{context}[{index}]: {actual} is not {expected}"
        );
    }
}

struct Case {
    shape: Shape,
    model: Network,
    parameters: Vec<f32>,
    inputs: Rows,
    rows: Vec<u32>,
    context: String,
}

impl Case {
    fn new(shape: Shape, level: SimdLevel, rows: u32) -> Self {
        let mut model = shape.network(level);
        let parameters = random(
            model.export(model.parameters()).len(),
            if !shape.layers.contains(&Layer::Concatenate) { 0.4 } else { 0.15 },
            1,
        );
        model.set_parameters(&model.import(&parameters));
        let (width, count) = (shape.inputs, rows as usize);
        let mut inputs = Rows {
            width,
            pixels: vec![0; count * width.pixels],
            floats: random(count * width.floats, 1.5, 2),
        };
        pixels::to_bytes(&random(count * width.pixels, 300.0, 0), &mut inputs.pixels);
        let context = format!("{} {shape:?}, {rows} rows", level.name());
        Self { shape, model, parameters, inputs, rows: (0..rows).collect(), context }
    }

    fn forward(&self, rows: &[u32]) -> (Vec<f32>, Tape) {
        let (mut outputs, mut tape) = (vec![0.0; rows.len() * self.model.outputs()], Tape::default());
        self.model.forward(self.inputs.view(), rows, &mut tape, &mut Workspace::default(), &mut outputs);
        (outputs, tape)
    }

    fn gradient(&self, tape: &Tape, cotangent: &[f32]) -> Vec<f32> {
        let mut gradient = vec![0.0; self.model.parameters().len()];
        self.model.backward(tape, &mut Workspace::default(), cotangent, &mut gradient);
        let exported = self.model.export(&gradient);
        assert_eq!(*self.model.import(&exported), *gradient, "padding has a gradient: {}", self.context);
        exported
    }
}

type Sizes = (usize, &'static [usize], usize, usize, u32);
const SMALL: [Sizes; 4] =
    [(1, &[], 1, 0, 1), (5, &[], 7, 2, 9), (3, &[7, 5], 2, 2, 13), (2, &[17, 3], 5, 0, 8)];
const LARGE: [Sizes; 4] = [
    (4, &[64, 64], 2, 0, 64),
    (17, &[100, 50, 25], 6, 6, 35),
    (331, &[300, 33], 4, 0, 3),
    (9, &[48], 129, 0, 2),
];

fn cases(sizes: &[Sizes]) -> Vec<Case> {
    let mut cases = Vec::new();
    for level in SimdLevel::available() {
        for activation in ACTIVATIONS {
            for &(inputs, hidden, outputs, constants, rows) in sizes {
                let shape = Shape::dense(inputs, &[hidden, &[outputs]].concat(), activation, constants);
                cases.push(Case::new(shape, level, rows));
            }
            // Activations that no kernel fuses: on the inputs, and two in a row.
            let mut shape = Shape::dense(3, &[2, 7, 2], activation, 0);
            shape.layers.insert(1, Layer::Activation { function: Activation::Tanh });
            shape.layers.insert(0, Layer::Activation { function: activation });
            cases.push(Case::new(shape, level, 5));
        }
    }
    cases
}

/// Planes, height, width and depth; whether it is bytes; and each filter's channels, kernel and stride.
type Image = ([usize; 4], bool, &'static [[usize; 3]]);
const SMALL_IMAGES: [&[Image]; 2] = [
    &[([2, 5, 7, 1], true, &[[3, 2, 1], [2, 3, 2]])],
    &[([1, 4, 3, 3], true, &[[2, 3, 1]]), ([2, 3, 3, 2], false, &[[1, 1, 2]])],
];
const LARGE_IMAGES: [&[Image]; 3] = [
    &[([4, 36, 36, 1], true, &[[32, 8, 4], [64, 4, 2], [64, 3, 1]])],
    &[([2, 23, 17, 3], true, &[[17, 5, 3], [33, 2, 1], [7, 1, 2]])],
    &[([1, 19, 30, 1], false, &[[16, 4, 2], [16, 4, 2]])],
];

fn image_cases(networks: &[&[Image]]) -> Vec<Case> {
    let mut cases = Vec::new();
    for level in SimdLevel::available() {
        for (index, (images, function)) in
            networks.iter().flat_map(|images| ACTIVATIONS.map(|a| (images, a))).enumerate()
        {
            let (mut inputs, mut layers) = (RowWidth::of_floats(index % 2 * 3), Vec::new());
            for &([planes, height, width, depth], is_bytes, filters) in *images {
                let picture = Picture { planes, height, width, depth };
                *(if is_bytes { &mut inputs.pixels } else { &mut inputs.floats }) += picture.size();
                layers.push(Layer::Image { picture, is_bytes });
                for &[channels, kernel, stride] in filters {
                    let (name, filter) =
                        (format!("image{}", layers.len()), Filter { channels, kernel, stride });
                    layers.push(Layer::Convolution { name, filter, reaches_edges: index % 3 > 0 });
                    // Some convolutions go without an activation.
                    layers.extend((index % 5 != 4).then_some(Layer::Activation { function }));
                }
                layers.push(Layer::Flatten);
            }
            layers.push(Layer::Concatenate);
            let widths: &[usize] = if index % 4 < 2 { &[3] } else { &[20, 3] };
            cases.push(Case::new(Shape::new(inputs, layers, widths, function, 1), level, 3));
        }
    }
    cases
}

fn all_cases() -> Vec<Case> {
    cases(&[SMALL, LARGE].concat())
        .into_iter()
        .chain(image_cases(&[&SMALL_IMAGES[..], &LARGE_IMAGES].concat()))
        .collect()
}

#[test]
fn forward_matches_the_reference() {
    for case in all_cases() {
        let expected = reference(&case.shape, &widen(&case.parameters), &case.inputs);
        assert_close(&case.forward(&case.rows).0, &expected, &case.context);
    }
}

#[test]
fn a_row_does_not_depend_on_its_neighbours() {
    for case in all_cases() {
        let together = case.forward(&case.rows).0;
        for group in [1, 2, 3, 5] {
            let apart: Vec<f32> = case.rows.chunks(group).flat_map(|rows| case.forward(rows).0).collect();
            assert_eq!(apart, together, "{}", case.context);
        }
    }
}

#[test]
fn every_gradient_element_matches_finite_differences() {
    for case in cases(&SMALL).into_iter().chain(image_cases(&SMALL_IMAGES)) {
        let (outputs, tape) = case.forward(&case.rows);
        let cotangent = random(outputs.len(), 1.0, 3);
        let element = |index: usize| {
            let mut direction = vec![0.0; case.parameters.len()];
            direction[index] = 1.0;
            let column = difference(&case.shape, &case.parameters, &direction, &case.inputs);
            column.iter().zip(widen(&cotangent)).map(|(j, u)| j * u).sum()
        };
        let expected: Vec<f64> = (0..case.parameters.len()).map(element).collect();
        assert_close(&case.gradient(&tape, &cotangent), &expected, &case.context);
    }
}

#[test]
fn tangent_and_gradient_match_finite_differences_along_random_directions() {
    for case in all_cases() {
        let (mut tangent, tape) = case.forward(&case.rows);
        let cotangent = random(tangent.len(), 1.0, 3);
        let gradient = case.gradient(&tape, &cotangent);
        for seed in 4..7 {
            let direction = random(case.parameters.len(), 1.0, seed);
            let expected = difference(&case.shape, &case.parameters, &direction, &case.inputs);
            case.model.tangent(
                &tape,
                &mut Workspace::default(),
                &case.model.import(&direction),
                &mut tangent,
            );
            assert_close(&tangent, &expected, &case.context);
            let slope: f64 = expected.iter().zip(widen(&cotangent)).map(|(j, u)| j * u).sum();
            let error = vector::dot(&gradient, &direction) - slope;
            assert!(error.abs() < 2e-5 * vector::dot(&gradient, &gradient).sqrt(), "{}", case.context);
        }
    }
}

#[test]
fn activations_are_accurate_from_tiny_to_huge_arguments() {
    for level in SimdLevel::available() {
        for activation in ACTIVATIONS {
            let shape = Shape::dense(1, &[1, 1], activation, 0);
            let mut case = Case::new(shape, level, 4000);
            let identity = [1.0, 0.0, 1.0, 0.0];
            case.model.set_parameters(&case.model.import(&identity));
            case.inputs.floats =
                (-1000..1000).map(|power| 1.03_f32.powi(power)).flat_map(|x| [x, -x]).collect();
            let expected = reference(&case.shape, &widen(&identity), &case.inputs);
            for (actual, expected) in widen(&case.forward(&case.rows).0).iter().zip(expected) {
                assert!((actual - expected).abs() <= 5e-7 * expected.abs(), "{actual} is not {expected}");
            }
        }
    }
}

#[test]
fn exp_is_accurate_and_zero_for_very_negative_arguments() {
    let arguments: Vec<f32> = (-2000..=2000).map(|step| step as f32 / 100.0).collect();
    let mut values = arguments.clone();
    vector::exp(&mut values);
    for (x, y) in widen(&arguments).iter().zip(widen(&values)) {
        assert!((y / x.exp() - 1.0).abs() < 2e-6, "exp({x}) = {y}");
    }
    let mut edges = [f32::NEG_INFINITY, -1e9, 0.0];
    vector::exp(&mut edges);
    assert_eq!(edges, [0.0, 0.0, 1.0]);
}

#[test]
fn initial_weights_are_orthogonal() {
    let mut model = Shape::dense(5, &[40, 40, 3], Activation::Tanh, 3).network(SimdLevel::active());
    model.initialize([3.0, 0.5], -1.0, &mut Xoshiro256PlusPlus::seed_from_u64(0));
    let tensors = model.tensors();
    let values = |index: usize| tensors[index].read(model.parameters());
    for (index, square) in [(0, 9.0), (2, 2.0), (4, 0.25)] {
        let (weights, [rows, columns]) = (values(index), tensors[index].shape[..].try_into().unwrap());
        let vectors: Vec<Vec<f32>> = if rows <= columns {
            weights.chunks(columns).map(<[f32]>::to_vec).collect()
        } else {
            (0..columns).map(|column| weights[column..].iter().step_by(columns).copied().collect()).collect()
        };
        for (i, a) in vectors.iter().enumerate() {
            for (j, b) in vectors.iter().enumerate() {
                assert!((vector::dot(a, b) - if i == j { square } else { 0.0 }).abs() < 1e-5);
            }
        }
    }
    assert_eq!(values(6), [-1.0; 3]);
}

#[test]
fn batch_passes_match_one_tile_and_ignore_the_thread_count() {
    let shape = Shape::dense(6, &[200, 170, 3], Activation::Tanh, 3);
    let case = Case::new(shape, SimdLevel::active(), 1100);
    let (model, batch) = (&case.model, Selection { inputs: case.inputs.view(), rows: &case.rows });
    let direction = model.import(&random(case.parameters.len(), 1.0, 5));
    let run = |team: &mut Team, keep_activations: bool| {
        let mut passes = Passes::<()>::default();
        let mut outputs = vec![0.0; case.rows.len() * model.outputs()];
        Passes::outputs(team, model, case.inputs.view(), &mut outputs);
        let [rows, _] = passes.differentiate(team, model, batch, |_, tile| {
            tile.cotangent.copy_from_slice(tile.outputs);
            [tile.rows.len() as f64, 0.0]
        });
        assert_eq!(rows, 1100.0);
        let gradient = model.export(passes.gradient());
        if keep_activations {
            passes.linearize(team, model, batch);
        }
        passes.metric_product(team, model, batch, &direction, |tile| {
            tile.cotangent.copy_from_slice(tile.outputs)
        });
        (outputs, gradient, model.export(passes.gradient()))
    };
    let alone = run(&mut Team::default(), false);
    let (mut outputs, tape) = case.forward(&case.rows);
    assert_eq!(alone.0, outputs);
    assert_close(&alone.1, &widen(&case.gradient(&tape, &outputs)), "gradient");
    model.tangent(&tape, &mut Workspace::default(), &direction, &mut outputs);
    assert_close(&alone.2, &widen(&case.gradient(&tape, &outputs)), "metric product");
    for threads in [1, 2, 3, 4, 7] {
        assert!(run(&mut ThreadPool::new(threads).team(), true) == alone, "{threads} threads");
    }
}
