//! Reading matrices, and reading and writing vectors. In the files here, `;` ends a line.

use std::fs;
use std::io::Write;

use flate2::write::GzEncoder;
use gridstride::io::{FileError, VectorFile, read_matrix, read_vector};
use gridstride::sparse::CsrMatrix;
use proptest::collection::vec;
use proptest::num;

use crate::support::{Outcome, assert_fails, data, for_all};

fn text(file: &str) -> String {
    file.replace("HDR", "%%MatrixMarket matrix coordinate")
        .replace("ARR", "%%MatrixMarket matrix array")
        .replace(';', "\n")
}

fn read(bytes: impl AsRef<[u8]>) -> Result<CsrMatrix, FileError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    read_matrix(&file)
}

#[track_caller]
fn check<const N: usize>(bytes: impl AsRef<[u8]>, expected: &[[f64; N]]) {
    let a = read(bytes).unwrap();
    assert_eq!(a.shape(), (expected.len(), N));
    let found = Vec::from_iter(
        (0..expected.len()).map(|row| std::array::from_fn(|column| a.get(row, column))),
    );
    assert_eq!(found, expected);
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_form_is_read() {
    check(text("HDR real skew-symmetric;2 2 1;2 1 5"), &[[0.0, -5.0], [5.0, 0.0]]);
    check(text("HDR integer symmetric;2 2 2;1 2 5;2 2 1"), &[[0.0, 5.0], [5.0, 1.0]]);
    check(text("HDR pattern general;1 3 2;1 3;1 1"), &[[1.0, 0.0, 1.0]]);
    check(text("HDR real general;1 1 2;1 1 2;1 1 0.5"), &[[2.5]]);
    check(text("ARR real general;2 2;1;2;3;4"), &[[1.0, 3.0], [2.0, 4.0]]);
    check(text("ARR integer symmetric;2 2;1;2;3"), &[[1.0, 2.0], [2.0, 3.0]]);
    check(text("ARR real skew-symmetric;2 2;7"), &[[0.0, -7.0], [7.0, 0.0]]);
    check::<0>(text("HDR real general;0 0 0"), &[]);
}

#[test]
fn files_are_read_as_people_save_them() {
    let (clean, expected) =
        (text("HDR real general;2 2 2;1 1 7;2 2 9;"), &[[7.0, 0.0], [0.0, 9.0]]);
    let messy =
        text("  %%MatrixMarket MATRIX Coordinate REAL General;% note;;2\t2 2;1 1\t7;;2 2 9");
    check(messy.replace('\n', "\r\n"), expected);
    check(&clean[1..], expected);
    check(format!("\u{feff}{clean}"), expected);
    check(
        Vec::from_iter(format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes)),
        expected,
    );
    check([clean.as_bytes(), b"% caf\xe9\n"].concat(), expected);
    check(gzip(clean.as_bytes()), expected);
    check(text("HDR real general;2 2 2;1.000e+00 1.0 7 % first;2 2 9"), expected);
    check(text("ARR real general;1 4;2.5D-03;-.25;6.;+3"), &[[0.0025, -0.25, 6.0, 3.0]]);
}

#[test]
fn a_bad_file_is_refused_with_its_line() {
    let cases = [
        ("", 1, "the file is empty"),
        ("1 2 3", 1, "starts like `%%MatrixMarket"),
        ("HDR real", 1, "nothing where it needs one of: general"),
        ("HDR complex general;1 1 0", 1, "complex matrices are not supported"),
        ("ARR pattern general;1 1", 1, "cannot be a pattern"),
        ("HDR real general;% only a note", 2, "ends before its size line"),
        ("HDR real general;2 2", 2, "expected `rows columns entries`"),
        ("HDR real general;-2 2 1", 2, "not `-2`"),
        ("HDR real symmetric;2 3 0", 2, "is square"),
        ("HDR real general;4294967296 4294967296 1000000000000000", 2, "do not fit"),
        ("ARR real general;4294967296 4294967296", 2, "do not fit"),
        ("HDR real general;2 2 3;1 1 1;2 2 1", 4, "3 entries promised, 2 found"),
        ("HDR real general;2 2 1;1 1 1;2 2 1", 4, "more follow"),
        ("HDR real general;%;2 2 1;3 1 1", 4, "row 3 is outside the 2 rows declared on line 3"),
        ("HDR real general;2 2 1;1 0 1", 3, "counts from 1"),
        ("HDR real general;2 2 1;1.5 1 1", 3, "not `1.5`"),
        ("HDR real general;2 2 1;1 1", 3, "expected `row column value`"),
        ("HDR pattern general;2 2 1;1 1 4", 3, "expected `row column`"),
        ("HDR real general;2 2 1;1 1 1,5", 3, "decimal point"),
        ("HDR real general;2 2 1;1 1 one", 3, "`one` is not a number"),
        ("HDR real general;2 2 1;1 1 1e999", 3, "beyond the range"),
        ("HDR real symmetric;2 2 2;2 1 1;1 2 1", 4, "has both"),
        ("HDR real skew-symmetric;2 2 1;1 1 1", 3, "zeros on its diagonal"),
    ];
    for (file, line, expected) in cases {
        assert_eq!(read(text(file)).err().and_then(|error| error.line()), Some(line), "{file}");
        assert_fails(read(text(file)), expected);
    }
    let whole = gzip(text("HDR real general;1 1 1;1 1 1").as_bytes());
    assert_fails(read(&whole[..whole.len() - 6]), "cannot read on");
    assert_fails(read(vec![b'x'; 2 << 20]), "longer than 1 MiB");
}

#[test]
fn a_damaged_file_gives_a_matrix_or_an_error_with_a_line() {
    let whole = text("HDR real symmetric;3 3 3;1 1 1.5;3 2 -2e3;3 3 4;").into_bytes();
    for_all(300, vec((0..whole.len(), num::u8::ANY), 1..4), |changes| {
        let mut bytes = whole.clone();
        changes.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        assert!(read(bytes).map_or_else(|error| error.line().is_some(), |a| a.nnz() <= 6));
        Ok(())
    });
}

#[test]
fn real_files_read_as_in_scipy() -> Outcome {
    for (folder, files) in ["mtx-forms", "matrices"].into_iter().filter_map(data) {
        for (name, reference) in files {
            if reference["field"] == "complex" {
                assert_fails(read_matrix(folder.join(name)), "complex");
                continue;
            }
            let a = read_matrix(folder.join(&name))?;
            let found = [
                a.shape().0 as f64,
                a.shape().1 as f64,
                a.nnz() as f64,
                a.sum(),
                a.frobenius_norm(),
            ];
            for (key, found) in
                ["rows", "cols", "stored_entries", "sum", "frobenius_norm"].into_iter().zip(found)
            {
                let slack = if key.contains(['m']) { 1e-12 * a.frobenius_norm() } else { 0.0 };
                assert!(
                    (found - reference[key].as_f64().unwrap()).abs() <= slack,
                    "{name}: {key} is {found}"
                );
            }
        }
    }
    Ok(())
}

#[test]
fn a_written_vector_reads_back_bit_for_bit() {
    let folder = tempfile::tempdir().unwrap();
    for_all(
        16,
        vec(
            num::f64::NORMAL
                | num::f64::SUBNORMAL
                | num::f64::ZERO
                | num::f64::POSITIVE
                | num::f64::NEGATIVE,
            0..40,
        ),
        |x| {
            for path in ["x.mtx", "x.NPY"].map(|name| folder.path().join(name)) {
                VectorFile::new(&path)?.write(&x)?;
                assert_eq!(format!("{:?}", read_vector(&path)?), format!("{x:?}"));
            }
            Ok(())
        },
    );
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2, "no draft is left behind");
}

#[test]
fn vectors_come_in_several_forms() -> Outcome {
    let folder = tempfile::tempdir()?;
    let read = |name: &str, bytes: &[u8]| {
        fs::write(folder.path().join(name), bytes).unwrap();
        read_vector(folder.path().join(name))
    };
    let npy = |dtype: &str, shape: &str, data: &[u8]| {
        let header = format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': {shape}, }}");
        read(
            "v.npy",
            &[b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), data].concat(),
        )
    };
    assert_eq!(read("v.mtx", text("HDR real general;1 3 1;1 2 5").as_bytes())?, [0.0, 5.0, 0.0]);
    assert_eq!(npy(">f4", "(1, 1)", &1.5_f32.to_be_bytes())?, [1.5]);
    assert_eq!(npy("<i8", "(1,)", &(-3_i64).to_le_bytes())?, [-3.0]);
    assert_fails(read("v.mtx", text("HDR real general;2 2 0").as_bytes()), "one row or one column");
    assert_fails(npy("<f8", "(2, 2)", &[0; 32]), "one row or one column");
    assert_fails(npy("<f8", "(1000000000000,)", &[0; 8]), "the header promises");
    assert_fails(npy("<c16", "(1,)", &[0; 16]), "the dtype is complex128");
    assert_fails(read("v.npy", b"text"), "not a NumPy file");
    assert_fails(VectorFile::new(folder.path().join("x.txt")), "end the name in .mtx or .npy");
    assert_fails(VectorFile::new(folder.path().join("missing/x.mtx")), "cannot write");
    Ok(())
}
