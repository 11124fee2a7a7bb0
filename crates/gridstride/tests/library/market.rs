//! Reading matrices, and reading and writing vectors. In the files here, `;` ends a line.

use std::fs;
use std::io::Write;

use flate2::write::GzEncoder;
use gridstride::io::{
    DenseFile, FileError, Format, MarketOptions, read_dense, read_matrix, write_market,
};
use gridstride::sparse::CsrMatrix;
use gridstride::{Array, Complex, Device};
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
    for file in ["HDR complex hermitian;2 2 1;1 2 3 -4", "ARR complex hermitian;2 2;0 0;3 4;0 0"] {
        let a = read(text(file)).unwrap();
        assert_eq!(
            [a.get_complex(1, 0), a.get_complex(0, 1)],
            [Complex::new(3.0, 4.0), Complex::new(3.0, -4.0)]
        );
    }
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
    check(
        text("ARR real general;1 5;2.5D-03;-.25;6.;+3;0.5-100"),
        &[[0.0025, -0.25, 6.0, 3.0, 0.5e-100]],
    );
}

#[test]
fn indices_of_each_length_are_read() {
    let columns =
        Vec::from_iter((1..=12).map(|len| "987654321098"[..len].parse::<usize>().unwrap()));
    let lines = String::from_iter(columns.iter().map(|it| format!("1\t{it} 0.500000\n")));
    let file = format!("%%MatrixMarket matrix coordinate real general\n1 999999999999 12\n{lines}");
    assert!(read(file).unwrap().entries().map(|it| it.1 + 1).eq(columns));
}

#[test]
fn a_bad_file_is_refused_with_its_line() {
    let cases = [
        ("", 1, "the file is empty"),
        ("1 2 3", 1, "starts like `%%MatrixMarket"),
        ("HDR real", 1, "nothing where it needs one of: general"),
        ("HDR complex general;1 1 1;1 1 1", 3, "expected `row column real imaginary`"),
        ("HDR real general;2 2 1000000;1 1 1", 2, "too short to hold them"),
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
    let files = [
        "HDR real symmetric;3 3 3;1 1 1.5;3 2 -2e3;3 3 4;",
        "HDR complex hermitian;2 2 1;2 1 1 2",
        "ARR integer skew-symmetric;3 3;1;2;3;",
    ];
    let byte =
        proptest::prop_oneof![num::u8::ANY, proptest::sample::select(&b"0129 \n\r%-+.eD"[..])];
    for_all(3000, (0..files.len(), vec((20..99_usize, 0..3, byte), 1..5)), |(file, changes)| {
        let mut bytes = text(files[file]).into_bytes();
        for (at, kind, byte) in changes {
            let at = at % bytes.len();
            _ = bytes.splice(at..at + usize::from(kind > 0), (kind < 2).then_some(byte));
        }
        assert!(read(bytes).map_or_else(|error| error.line().is_some(), |a| a.nnz() <= 9));
        Ok(())
    });
}

#[test]
fn lines_are_counted_across_the_pieces_of_a_long_file() {
    let (rows, comment) = (20_000, format!("% {}\n", "-".repeat(220)));
    let file = |promised: usize, last: &str| {
        let body = String::from_iter((2..=rows).map(|row| format!("{row} 1 0.5\n{comment}")));
        text(&format!("HDR real symmetric;{rows} {rows} {promised};")) + &body + last
    };
    assert_eq!(read(file(rows, "1 1 7")).unwrap().sum(), 7.0 + (rows - 1) as f64);
    for (promised, last, expected) in [
        (rows, "1 1 x", "not a number"),
        (rows, "1 2 1", "line 3 is below"),
        (rows - 1, "1 1 7", "more follow"),
    ] {
        let error = read(file(promised, last)).unwrap_err();
        assert!(
            error.line() == Some(2 * rows as u64 + 1) && error.to_string().contains(expected),
            "{error}"
        );
    }
}

#[test]
fn a_written_matrix_reads_back_with_its_symmetry() -> Outcome {
    let folder = tempfile::tempdir()?;
    for file in [
        "HDR real general;2 3 1;1 3 0.1",
        "HDR real skew-symmetric;2 2 1;2 1 5",
        "HDR complex hermitian;2 2 1;2 1 3 4",
    ] {
        for (name, format) in [("a.mtx", Format::Coordinate), ("a.mtx.gz", Format::Array)] {
            let (a, path, mut options) =
                (read(text(file))?, folder.path().join(name), MarketOptions::default());
            (options.format, options.comment) = (format, "two\nlines".to_owned());
            write_market(&path, &a, &options)?;
            let back = read_matrix(&path)?;
            assert!(
                (0..6).all(|k| back.get_complex(k / 3, k % 3) == a.get_complex(k / 3, k % 3))
                    && back.shape() == a.shape()
            );
        }
        assert_eq!(
            fs::read_to_string(folder.path().join("a.mtx"))?.lines().next(),
            text(file).lines().next()
        );
    }
    Ok(())
}

#[test]
fn real_files_read_as_in_scipy() -> Outcome {
    for (folder, files) in ["mtx-forms", "matrices"].into_iter().filter_map(data) {
        for (name, reference) in files {
            let a = read_matrix(folder.join(&name))?;
            let imaginary = a.imaginary().map(|parts| parts.iter().sum::<f64>());
            assert_eq!(imaginary, reference["sum_imag"].as_f64(), "{name}");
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
fn a_written_vector_reads_back_exactly() {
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
                DenseFile::new(&path)?.write(&Array::from_slice(
                    &Device::cpu(),
                    &[x.len()],
                    &x,
                )?)?;
                assert_eq!(read_dense(&path)?.to_vec::<f64>()?, x);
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
        read_dense(folder.path().join(name))
            .map(|it| (it.shape().to_vec(), it.real().unwrap().to_vec::<f64>().unwrap()))
    };
    let npy = |dtype: &str, shape: &str, data: &[u8]| {
        let header = format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': {shape}, }}");
        read(
            "v.npy",
            &[b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), data].concat(),
        )
    };
    assert_eq!(read("v.mtx", text("HDR real general;1 3 1;1 2 5").as_bytes())?.1, [0.0, 5.0, 0.0]);
    assert_eq!(npy(">f4", "(1, 1)", &1.5_f32.to_be_bytes())?, (vec![1], vec![1.5]));
    assert_eq!(npy("<i8", "(1,)", &(-3_i64).to_le_bytes())?.1, [-3.0]);
    assert_eq!(
        read("v.mtx", text("ARR real general;2 2;1;2;3;4").as_bytes())?,
        (vec![2, 2], vec![1.0, 3.0, 2.0, 4.0])
    );
    for column in ["1\n2.5\n", "\u{feff}load (kN)\r\n\"1\"\r\n\r\n2.5D0", "# note\n1 2.5"] {
        assert_eq!(read("v.txt", column.as_bytes())?, (vec![2], vec![1.0, 2.5]));
    }
    assert_fails(read("v.txt", b"1\n2,5"), "v.txt:2: `2,5` has a comma");
    assert_fails(read("v.txt", b"1\n2 3"), "v.txt:2: `2 3` has another count");
    for missing in ["NA\n1\n2", "\u{2212}1\n2"] {
        assert_fails(read("v.txt", missing.as_bytes()), "is not a number");
    }
    assert_fails(read("v.txt", b"1\r2\r"), "CR alone");
    let mut archive = tar::Builder::new(Vec::new());
    for (name, value) in [("k/k.mtx", 7), ("k/k_b.mtx", 8)] {
        let file = text(&format!("ARR real general;1 1;{value}"));
        let mut header = tar::Header::new_gnu();
        header.set_size(file.len() as u64);
        archive.append_data(&mut header, name, file.as_bytes())?;
    }
    assert_eq!(read("k.tar", &archive.into_inner()?)?.1, [8.0]);
    assert_fails(read("v.txt", b""), "holds no numbers");
    assert_fails(npy("<f8", "(2, 2, 2)", &[0; 64]), "one or two axes");
    assert_fails(npy("<f8", "(1000000000000,)", &[0; 8]), "the header promises");
    assert_fails(read("v.npy", b"text"), "not a NumPy file");
    assert_fails(DenseFile::new(folder.path().join("x.txt")), "end the name in .mtx or .npy");
    assert_fails(DenseFile::new(folder.path().join("missing/x.mtx")), "cannot write");
    Ok(())
}
