//! The small problem of GMRES, which Givens rotations keep triangular.

use crate::Complex;

pub struct LeastSquares {
    /// Their diagonal is real.
    columns: Vec<Vec<Complex<f64>>>,
    /// A cosine and a sine for each. The sine is real, as what lies below the diagonal is.
    rotations: Vec<(Complex<f64>, f64)>,
    target: Vec<Complex<f64>>,
}

impl LeastSquares {
    pub fn new(residual: f64) -> Self {
        Self { columns: Vec::new(), rotations: Vec::new(), target: vec![residual.into()] }
    }

    /// Takes the next column of the Hessenberg matrix, unless that depends on the others.
    pub fn push(&mut self, mut column: Vec<Complex<f64>>) -> bool {
        let last = self.columns.len();
        let size = column.iter().map(|it| it.norm()).fold(0.0, f64::hypot);
        for (k, (cosine, sine)) in self.rotations.iter().enumerate() {
            (column[k], column[k + 1]) = (
                cosine.conj() * column[k] + sine * column[k + 1],
                cosine * column[k + 1] - sine * column[k],
            );
        }
        let pivot = column[last].norm().hypot(column[last + 1].re);
        let is_sound = pivot > f64::EPSILON * size;
        if is_sound {
            let (cosine, sine) = (column[last] / pivot, column[last + 1].re / pivot);
            column[last] = pivot.into();
            self.target.push(-sine * self.target[last]);
            self.target[last] *= cosine.conj();
            self.rotations.push((cosine, sine));
            self.columns.push(column);
        }
        is_sound
    }

    pub fn residual(&self) -> f64 {
        self.target[self.columns.len()].norm()
    }

    pub fn solution(&self) -> Vec<Complex<f64>> {
        let mut y = self.target[..self.columns.len()].to_vec();
        for (k, column) in self.columns.iter().enumerate().rev() {
            let weight = y[k] / column[k].re;
            y[k] = weight;
            y[..k].iter_mut().zip(column).for_each(|(it, entry)| *it -= entry * weight);
        }
        y
    }
}
