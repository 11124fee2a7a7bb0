//! A convolution by matrix products: each window becomes a column, a few at a time.

use std::ops::Range;

use gridstride_kernels::nn::Unknown;

use super::Form;
use crate::array::{Array, PerAxis, Result, matmul};
use crate::{DeviceId, s};

/// The most elements that the columns of a product have.
const MOST_ELEMENTS: usize = 1 << 23;
/// On a CPU they have only what its cache holds, unless that leaves fewer than so many columns.
const CACHED_ELEMENTS: usize = 1 << 20;
const LEAST_COLUMNS: usize = 1024;

/// Some items, and some of their windows along the first axis in space.
#[derive(Clone)]
struct Part {
    items: Range<usize>,
    rows: Range<usize>,
}

impl Form {
    /// It sums in the wide dtype, and rounds once. Nothing is empty or recorded.
    pub(super) fn by_products(&self, unknown: Unknown, [a, b]: [&Array; 2]) -> Result<Array> {
        let (windows, dtype, wide) = (&self.windows, a.dtype, a.dtype.wide());
        let (shape, parts) = (&self.shapes[unknown as usize], self.parts(a.device()));
        let matrices = |weight: &Array| {
            weight.astype(wide)?.reshaped(&[self.groups, self.outputs(), self.terms()])
        };
        let columns = |padded: &Array, part: &Part| {
            self.grouped(
                &windows.unfolded(&padded.index(s![part.items.clone()])?, part.rows.clone())?,
                windows.rank(),
            )
        };
        let of_output = |y: &Array, part: &Part| {
            self.grouped(&y.index(s![part.items.clone(), .., part.rows.clone()])?, 0)
        };
        let flat = |view: Array, rows: usize| {
            view.reshaped(&[self.groups, rows, view.size() / self.groups / rows])?.astype(wide)
        };
        match unknown {
            Unknown::Output => {
                let (padded, weight) = (windows.padded(a, 0.0)?, matrices(b)?);
                let product = |part| matmul(&weight, &flat(columns(&padded, part)?, self.terms())?);
                if let ([whole], 1) = (&parts[..], shape[0]) {
                    return product(whole)?.reshaped(shape)?.astype(dtype);
                }
                // SAFETY: the parts cover it.
                let y = unsafe { Array::uninit(a.stream(), shape, dtype)? };
                for part in &parts {
                    let own = of_output(&y, part)?;
                    own.assign(product(part)?.reshaped(&own.shape)?)?;
                }
                Ok(y)
            }
            Unknown::Input => {
                let (padded, weight) =
                    (windows.padded_zeros(a, &shape[..2], wide)?, matrices(a)?.matrix_transpose()?);
                for part in &parts {
                    let product = matmul(&weight, &flat(of_output(b, part)?, self.outputs())?)?;
                    let mut extents = windows.shape(&[shape[1]], |it| it.kernel);
                    extents.extend([part.items.len(), part.rows.len()]);
                    extents.extend(windows.slides[1..].iter().map(|it| it.output));
                    let sums = product
                        .reshaped(&extents)?
                        .moveaxis(&[1 + windows.rank() as isize], &[0])?;
                    windows.add_to(
                        &padded.index(s![part.items.clone()])?,
                        part.rows.clone(),
                        &sums,
                    )?;
                }
                windows.unpadded(&padded, dtype)
            }
            Unknown::Weight => {
                let padded = windows.padded(a, 0.0)?;
                let product = |part| {
                    let columns = flat(columns(&padded, part)?, self.terms())?;
                    matmul(
                        &flat(of_output(b, part)?, self.outputs())?,
                        &columns.matrix_transpose()?,
                    )
                };
                let total = product(&parts[0])?;
                parts[1..].iter().try_for_each(|part| total.add_in_place(product(part)?))?;
                total.reshaped(shape)?.astype(dtype)
            }
        }
    }

    /// The output channels of a group.
    fn outputs(&self) -> usize {
        self.shapes[1][0] / self.groups
    }

    /// The elements of a group's window.
    fn terms(&self) -> usize {
        self.shapes[1][1..].iter().product()
    }

    /// The view of (items, channels, so many `more` axes, space…) with the items just before space.
    fn grouped(&self, x: &Array, more: usize) -> Result<Array> {
        let order = PerAxis::from_iter((1..2 + more).chain([0]).chain(2 + more..x.ndim()));
        x.permuted(self.windows.name, order)
    }

    fn parts(&self, device: DeviceId) -> Vec<Part> {
        let each = self.groups * self.terms().max(self.outputs());
        let columns = match device {
            DeviceId::Cuda(_) => MOST_ELEMENTS / each,
            _ => (CACHED_ELEMENTS / each).max(LEAST_COLUMNS).min(MOST_ELEMENTS / each),
        };
        let (items, rows, row) =
            (self.shapes[2][0], self.shapes[2][2], self.shapes[2][3..].iter().product::<usize>());
        let cut = |count: usize, most: usize| {
            let each = count.div_ceil(count.div_ceil(most.max(1)));
            (0..count).step_by(each).map(move |start| start..count.min(start + each))
        };
        let with_rows = |items: Range<usize>| {
            cut(rows, columns / row).map(move |rows| Part { items: items.clone(), rows })
        };
        cut(items, columns / (rows * row)).flat_map(with_rows).collect()
    }
}
