use gridstride::io::{read_matrix, read_matrix_share};
use gridstride::sparse::models::Model;
use gridstride::sparse::{CsrMatrix, Share};

use crate::support::{Outcome, data};

fn entries(matrix: &CsrMatrix, first: usize) -> Vec<(usize, usize, [u64; 2])> {
    let bits = |it: gridstride::Complex<f64>| [it.re.to_bits(), it.im.to_bits()];
    matrix
        .entries()
        .map(|(row, column, _)| (first + row, column, bits(matrix.get_complex(row, column))))
        .collect()
}

/// The shares follow each other, and none is more than two rows above the mean.
fn check(whole: &CsrMatrix, count: usize, share: impl Fn(Share) -> CsrMatrix) -> Outcome {
    let (rows, cols) = whole.shape();
    let longest = (0..rows).map(|row| whole.row(row).len()).max().unwrap_or(0);
    let (mut first, mut all) = (0, Vec::new());
    for index in 0..count {
        let part = share(Share::new(index, count)?);
        assert_eq!(
            (part.shape().1, part.imaginary().is_some()),
            (cols, whole.imaginary().is_some())
        );
        assert!(part.nnz() <= (whole.nnz() + rows) / count + 2 * (longest + 1));
        all.extend(entries(&part, first));
        first += part.shape().0;
    }
    assert_eq!((first, all), (rows, entries(whole, 0)));
    Ok(())
}

#[test]
fn the_shares_of_a_model_make_it_up() -> Outcome {
    for model in [Model::Poisson2d, Model::Poisson3d, Model::Diffusion3d] {
        for (side, count) in [(0, 2), (1, 3), (2, 11), (7, 4), (9, 5)] {
            check(&model.rows(side, Share::WHOLE)?, count, |it| model.rows(side, it).unwrap())?;
        }
    }
    Ok(())
}

#[test]
fn a_share_of_a_model_may_have_more_than_2_to_the_32_columns() -> Outcome {
    let part = Model::Poisson3d.rows(2000, Share::new(9_999_999, 10_000_000)?)?;
    let last = part.shape().0 - 1;
    assert_eq!(part.shape().1, 8_000_000_000);
    assert_eq!(part.row(last).last(), Some((7_999_999_999, 6.0)));
    Ok(())
}

#[test]
fn the_shares_of_every_form_of_file_make_it_up() -> Outcome {
    let Some((folder, files)) = data("mtx-forms") else { return Ok(()) };
    for path in files.keys().map(|name| folder.join(name)) {
        match read_matrix(&path) {
            Ok(whole) => check(&whole, 3, |it| read_matrix_share(&path, it).unwrap())?,
            Err(error) => {
                let own = read_matrix_share(&path, Share::new(1, 3)?).unwrap_err();
                assert_eq!(own.to_string(), error.to_string());
            }
        }
    }
    Ok(())
}

#[test]
fn a_few_long_rows_make_a_share_of_their_own() -> Outcome {
    let long = (0..10).flat_map(|row| (0..500).map(move |column| (row, column, 1.5)));
    let whole =
        CsrMatrix::from_entries((500, 500), long.chain((10..500).map(|row| (row, row, 2.0))))?;
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("uneven.mtx.gz");
    gridstride::io::write_market(&path, &whole, &Default::default())?;
    check(&whole, 4, |it| read_matrix_share(&path, it).unwrap())
}
