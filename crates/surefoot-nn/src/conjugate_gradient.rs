//! Solving a symmetric positive system that is known only by its products.

use crate::buffer::Buffer;
use crate::kernel::vector;

/// Beyond this share of the right side's square, the residual is `f32` rounding.
const TOLERANCE: f64 = 1e-12;

/// Approaches the x with (A + `damping`·I)x = `b` from zero, where `multiply(v, out)` writes A·v.
///
/// This is the method of Hestenes and Stiefel (1952), eqs. 3:1. It stops at the first error of `multiply`.
pub fn conjugate_gradient<E>(
    b: &[f32],
    steps: usize,
    damping: f32,
    mut multiply: impl FnMut(&[f32], &mut [f32]) -> Result<(), E>,
) -> Result<Buffer, E> {
    let (mut x, mut product) = (Buffer::zeros(b.len()), Buffer::zeros(b.len()));
    // Solving for a right side of size 1 keeps every square within the range of `f32`.
    let size = b.iter().fold(0.0, |size, value| value.abs().max(size));
    if !size.is_normal() {
        return Ok(x);
    }
    let mut residual = Buffer::from_slice(b);
    vector::scale(&mut residual, size.recip());
    let mut direction = residual.clone();
    let mut square = vector::dot(&residual, &residual);
    let enough = TOLERANCE * square;
    for _ in 0..steps {
        multiply(&direction, &mut product)?;
        vector::add_scaled(&mut product, damping, &direction);
        let length = (square / vector::dot(&direction, &product)) as f32;
        if !(length.is_finite() && length > 0.0) {
            break;
        }
        vector::add_scaled(&mut x, length, &direction);
        vector::add_scaled(&mut residual, -length, &product);
        let previous = std::mem::replace(&mut square, vector::dot(&residual, &residual));
        if square <= enough {
            break;
        }
        vector::scale(&mut direction, (square / previous) as f32);
        vector::add_scaled(&mut direction, 1.0, &residual);
    }
    vector::scale(&mut x, size);
    Ok(x)
}

#[test]
fn conjugate_gradient_solves_a_damped_system_at_any_scale() {
    let matrix = [[4.0, 1.0, 0.0], [1.0, 3.0, -1.0], [0.0, -1.0, 2.0]];
    for scale in [1e-30, 1.0, 1e30] {
        // (A + I)·[1, −2, 3] = [3, −10, 11]
        let x = conjugate_gradient(&[3.0, -10.0, 11.0].map(|b| b * scale), 10, 1.0, |v, product| {
            product.iter_mut().zip(matrix).for_each(|(product, row)| *product = vector::dot(&row, v) as f32);
            Ok::<_, ()>(())
        });
        assert!(
            x.unwrap().iter().zip([1.0, -2.0, 3.0]).all(|(x, expected)| (x / scale - expected).abs() < 1e-5)
        );
    }
}
