//! Views, launches over domains, and the parts of an output that a kernel owns.

use gridstride::{
    AtomicView, Buffer, BufferView, BufferViewMut, ColumnMajor, Device, Domain, Layout, Offsets,
    RowMajor, Strided, Sum, View, kernel,
};
use proptest::prelude::any;

use crate::support::{assert_fails, buffer, for_all, size};

#[kernel]
fn gather<const N: usize, L: Layout>(index: [usize; N], x: View<u32, N, L>, out: &mut u32) {
    *out = x[index];
}

#[kernel]
fn mark([i, j, k]: [usize; 3], out: &mut usize) -> usize {
    *out += 1 + 1_000_000 * i + 1000 * j + k;
    1
}

/// Its checks are of the kinds that a launch can make at once, but for the one behind the `if`.
#[kernel]
fn around([i, j]: [usize; 2], x: View<u32, 2>, row: &[u32], y: AtomicView<u32, 2>) -> u32 {
    y[[i + 1, j]] += 1;
    x[[i - 1, j]] + x[[i, 2 + j]] + row[j - 2 + 1] + if i > 1 { x[[i - 2, j]] } else { 0 }
}

#[kernel]
fn cuts(i: usize, x: View<u32, 3>, out: &mut [u32]) {
    let plane = x.select::<2>(1, i);
    let corner = plane.slice(0, 1..2).slice(1, 2..4).transposed();
    out[0] = corner[[1, 0]];
    out[1] = (10 * corner.shape()[0] + corner.shape()[1]) as u32;
}

#[kernel]
fn product([i, j]: [usize; 2], a: View<f32, 2>, b: View<f32, 2, ColumnMajor>, c: &mut f32) {
    let (row, column) = (a.row(i), b.column(j));
    for k in 0..row.len() {
        *c += row[k] * column[k];
    }
}

#[kernel]
fn neighbour([i, j]: [usize; 2], x: View<u32, 2>) -> u32 {
    x[[i, j + 1]]
}

#[kernel]
fn tally(i: usize, counts: AtomicView<u32, 2, Strided>) {
    counts[[i % 2, i % 3]] += 1;
}

/// Sorts the part, and returns its length.
#[kernel]
fn sort(_: usize, part: &mut [i16]) -> usize {
    for end in 1..part.len() {
        for k in (0..end).rev() {
            if part[k] <= part[k + 1] {
                break;
            }
            part.swap(k, k + 1);
        }
    }
    part.len()
}

#[kernel]
fn doubled_packs(i: usize, skew: usize, x: &[u16], row: &mut [u16]) {
    let mut pack = x.get_pack::<8>(8 * i + skew);
    for k in 0..8 {
        pack[k] *= 2;
    }
    row.fill(1);
    row.set_pack(skew, pack);
}

/// The indices below `shape`, in row-major order.
fn indices<const N: usize>(shape: [usize; N]) -> impl Iterator<Item = [usize; N]> {
    (0..shape.iter().product()).map(move |number: usize| {
        std::array::from_fn(|axis| {
            number / shape[axis + 1..].iter().product::<usize>() % shape[axis]
        })
    })
}

fn gathered<const N: usize, L: Layout>(device: &Device, x: BufferView<u32, N, L>) -> Vec<u32> {
    let mut out = Buffer::zeros(device, x.shape().iter().product()).unwrap();
    gather::launch(device, x.shape(), (x, &mut out)).unwrap();
    out.to_vec().unwrap()
}

on_every_device!(
    fn a_domain_visits_each_index_once(device: &Device) {
        let ranges = [0..4_usize, 0..7, 0..70].map(|most| (most.clone(), most));
        for_all(
            24,
            (ranges, proptest::option::of([1..4_usize, 1..9, 1..99]), any::<bool>()),
            |(ranges, tile, is_column_major)| {
                let ranges = ranges.map(|(start, extent)| start / 3..start / 3 + extent);
                let shape = ranges.clone().map(|range| range.end + 1);
                let domain = tile.into_iter().fold(Domain::new(ranges.clone()), Domain::tile);
                let mut out = Buffer::zeros(device, shape.iter().product())?;
                let view = &mut out.view_mut(shape)?;
                let count = match is_column_major {
                    true => mark::reduce(device, domain.column_major(), Sum, (view,))?,
                    false => mark::reduce(device, domain, Sum, (view,))?,
                };
                let expected = indices(shape).map(|index @ [i, j, k]| {
                    let is_inside = ranges.iter().zip(index).all(|(range, at)| range.contains(&at));
                    if is_inside { 1 + 1_000_000 * i + 1000 * j + k } else { 0 }
                });
                assert_eq!(out.to_vec()?, Vec::from_iter(expected));
                assert_eq!(
                    count.read()?,
                    ranges.iter().map(|range| range.len()).product::<usize>()
                );
                Ok(())
            },
        );
    }

    fn large_and_lopsided_domains(device: &Device) {
        let shapes = size(
            device,
            [[30, 9, 17], [900, 1, 2], [1, 1, 999]],
            [[130, 257, 129], [999, 999, 2], [2, 1, 999]],
        );
        for shape in shapes {
            let mut out = Buffer::zeros(device, shape.iter().product())?;
            mark::launch(device, shape, (&mut out,))?;
            assert!(
                out.to_vec()?
                    .into_iter()
                    .eq(indices(shape).map(|[i, j, k]| 1 + 1_000_000 * i + 1000 * j + k))
            );
        }
    }

    fn a_view_has_up_to_eight_axes_in_any_order(device: &Device) {
        let (shape, x) = ([2, 1, 3, 2, 2, 1, 2, 3], buffer(device, 0..144));
        assert_eq!(gathered(device, x.view(shape)?), Vec::from_iter(0..144));
        let place =
            |index: [usize; 8]| (0..8).rev().fold(0, |place, k| place * shape[k] + index[k]) as u32;
        assert_eq!(
            gathered(device, x.column_major(shape)?),
            Vec::from_iter(indices(shape).map(place))
        );
    }

    fn the_host_cuts_views_as_numpy_does(device: &Device) {
        let x = buffer(device, 0..24);
        let cube = x.view([2, 3, 4])?;
        assert_eq!(gathered(device, cube.subview([1..2, 1..3, 1..3])?), [17, 18, 21, 22]);
        assert_eq!(gathered(device, cube.select::<2>(2, 3)?), [3, 7, 11, 15, 19, 23]);
        assert_eq!(gathered(device, cube.slice(1, 2..)?.step_by(2, -2)?), [11, 9, 23, 21]);
        assert_eq!(
            gathered(device, cube.slice(2, ..=0)?.permuted([2, 1, 0])?),
            [0, 12, 4, 16, 8, 20]
        );
        assert_eq!(
            gathered(device, cube.slice(2, ..1)?.transposed().strided()),
            [0, 12, 4, 16, 8, 20]
        );
        assert_eq!(
            gathered(device, BufferView::with_strides(&x, 5, [2, 3], [0, -2])?),
            [5, 3, 1, 5, 3, 1]
        );
        assert_eq!(gathered(device, cube.slice(0, 2..2)?), [0; 0]);

        let mut out = Buffer::zeros(device, 24)?;
        let mut backwards = out.view_mut([4, 6])?.step_by(0, -2)?.slice(1, 1..4)?;
        gather::launch(device, [2, 3], (cube.select::<2>(2, 3)?, &mut backwards))?;
        assert_eq!(
            out.to_vec()?,
            [[0; 6], [0, 15, 19, 23, 0, 0], [0; 6], [0, 3, 7, 11, 0, 0]].concat()
        );
    }

    fn a_kernel_cuts_views_too(device: &Device) {
        let (x, mut out) = (buffer(device, 0..24), Buffer::zeros(device, 6)?);
        cuts::launch(device, 3, (x.view([2, 3, 4])?, out.rows(2)))?;
        assert_eq!(out.to_vec()?, [15, 21, 19, 21, 23, 21]);

        let (a, mut c) = (buffer(device, (1..7).map(|it| it as f32)), Buffer::zeros(device, 4)?);
        product::launch(device, [2, 2], (a.view([2, 3])?, a.view([2, 3])?.transposed(), &mut c))?;
        assert_eq!(c.to_vec()?, [14.0, 32.0, 32.0, 77.0]);

        tally::launch(device, 601, (out.column_major_mut([2, 3])?.strided(),))?;
        assert_eq!(out.to_vec()?, [116, 121, 119, 121, 123, 121]);
    }

    fn each_index_is_checked_against_its_own_axis(device: &Device) {
        let x = buffer(device, 0..12);
        let total = neighbour::reduce(device, [2, 4], Sum, (x.view([3, 4])?,));
        assert_fails(total.and_then(|total| total.read()), "out of bounds");
    }

    fn a_launch_faults_only_if_a_neighbour_is_outside(device: &Device) {
        // Each but the first takes one size one step too far.
        for wrong in 0..6 {
            let off = |position| usize::from(wrong == position);
            let (rows, columns) = (1 - off(1)..4, 1 - off(2)..140);
            let (x_shape, y_shape) = ([4, 142 - off(3)], [5 - off(4), 140]);
            let (x, row) =
                (buffer(device, vec![1; 4 * x_shape[1]]), buffer(device, vec![1; 139 - off(5)]));
            let mut y = Buffer::zeros(device, y_shape[0] * 140)?;
            let (x, y) = (x.view(x_shape)?, y.view_mut(y_shape)?);
            let total =
                around::reduce(device, [rows, columns], Sum, (x, &row, y)).and_then(|it| it.read());
            match wrong {
                0 => assert_eq!(total?, (3 + 4 + 4) * 139),
                _ => assert_fails(total, "out of bounds"),
            }
        }
    }

    fn a_kernel_owns_a_row_or_a_segment(device: &Device) {
        let values = Vec::from_iter((0..600).map(|i| (i * 7919 % 601 - 300) as i16));
        let (mut x, mut expected) = (buffer(device, values.clone()), values.clone());
        sort::launch(device, 100, (x.rows(6),))?;
        expected.chunks_mut(6).for_each(<[_]>::sort);
        assert_eq!(x.to_vec()?, expected);

        let bounds = [3, 3, 10, 11, 11, 90, 130];
        let offsets = Offsets::new(device, &bounds)?;
        assert_eq!(sort::reduce(device, 6, Sum, (x.segments(&offsets),))?.read()?, 127);
        bounds.windows(2).for_each(|pair| expected[pair[0]..pair[1]].sort());
        assert_eq!(x.to_vec()?, expected);
    }

    fn packs_work_at_any_alignment(device: &Device) {
        for skew in [0, 3, 8] {
            let mut out = Buffer::zeros(device, 5 * 16)?;
            doubled_packs::launch(device, 5, (skew, &buffer(device, 0..48), out.rows(16)))?;
            let expected = indices([5, 16])
                .map(|[i, k]| if (skew..skew + 8).contains(&k) { 2 * (8 * i + k) } else { 1 });
            assert!(out.to_vec()?.into_iter().map(usize::from).eq(expected));
        }
    }

    fn what_does_not_fit_is_refused(device: &Device) {
        let (mut x, mut marks) = (buffer(device, [0_i16; 12]), buffer(device, [0; 12]));
        assert_fails(x.view([5, 2]), "a buffer of 12 elements cannot have shape [5, 2]");
        assert_fails(x.view([1 << 32, 1 << 32]), "cannot have shape");
        assert_fails(x.view([3, 4])?.slice(1, 2..5), "2..5 is outside axis 1");
        assert_fails(x.view([3, 4])?.select::<1>(2, 0), "has no axis 2");
        assert_fails(x.view([3, 4])?.permuted([1, 1]), "does not name each");
        assert_fails(x.view([3, 4])?.with_layout::<ColumnMajor>(), "are not column-major");
        BufferView::with_strides(&x, 0, [0, 5], [5, 1])?.with_layout::<RowMajor>()?;
        assert_fails(BufferView::with_strides(&x, 1, [3], [-1]), "reaches outside");
        assert_fails(BufferViewMut::with_strides_mut(&mut x, 0, [3, 3], [2, 1]), "may overlap");

        assert_fails(mark::launch(device, [2, 2, 2], (&mut marks,)), "pass a view of it");
        assert_fails(
            mark::launch(device, [2, 2, 4], (&mut marks.view_mut([2, 2, 3])?,)),
            "has shape [2, 2, 3]",
        );
        assert_fails(
            mark::launch(device, Domain::new([2, 2, 3]).tile([1, 0, 1]), (&mut marks,)),
            "is empty",
        );
        assert_fails(
            mark::launch(device, [1 << 30; 3], (&mut marks,)),
            "more than 2^63 - 1 indices",
        );

        assert_fails(sort::launch(device, 5, (x.rows(2),)), "not 5 rows of 2");
        assert_fails(Offsets::new(device, &[0, 5, 4]), "segment 1 is 5..4");
        assert_fails(Offsets::new(device, &[-1, 5]), "negative");
        let offsets = Offsets::new(device, &[0, 5, 13])?;
        assert_fails(sort::launch(device, 2, (x.segments(&offsets),)), "last segment ends at 13");
        assert_fails(sort::launch(device, 3, (x.segments(&offsets),)), "has 2 segments");
    }
);
