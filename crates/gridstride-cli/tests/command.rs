//! The command, as a user runs it.

use std::path::Path;
use std::process::{Command, Output};
use std::{env, fs};

use gridstride::{Array, Device, io};
use serde_json::Value;
use tempfile::TempDir;

const K: &str =
    "%%MatrixMarket matrix coordinate real symmetric\n3 3 5\n1 1 4\n2 1 1\n2 2 3\n3 2 1\n3 3 2\n";

/// A scratch folder with `k.mtx` in it.
fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("k.mtx"), K).unwrap();
    folder
}

fn command(folder: &Path, args: &str) -> Command {
    let program =
        env::var_os("GRIDSTRIDE_TEST_COMMAND").unwrap_or(env!("CARGO_BIN_EXE_gridstride").into());
    let mut command = Command::new(program);
    command.current_dir(folder).args(args.split_whitespace()).env_remove("GRIDSTRIDE_DEVICE");
    command
}

/// Standard output and standard error of a run that must end with `status`.
#[track_caller]
fn expect(status: i32, command: &mut Command) -> (String, String) {
    let Output { status: found, stdout, stderr } = command.output().unwrap();
    let (out, errors) = (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
    assert_eq!(found.code(), Some(status), "{command:?}\n{out}{errors}");
    assert!(!errors.contains("panicked"), "{errors}");
    (out, errors)
}

#[track_caller]
fn json(status: i32, command: &mut Command) -> Value {
    serde_json::from_str(&expect(status, command.arg("--json")).0).unwrap()
}

fn device_names(command: &mut Command) -> Vec<String> {
    let devices = json(0, command)["devices"].as_array().unwrap().clone();
    devices.iter().map(|device| device["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn with_no_arguments_it_solves_the_default_model_on_the_best_device() {
    let folder = folder();
    let report = json(0, &mut command(folder.path(), "solve"));
    let devices = device_names(&mut command(folder.path(), "devices"));
    assert!(devices.len() > 2 || env::var_os("GRIDSTRIDE_TEST_GPU").is_none());
    let expected = serde_json::json!({
        "converged": true, "reason": "converged", "rows": 262_144, "nnz": 1_810_432, "method": "cg",
        "precision": "f64", "final_precision": "f64", "preconditioner": "jacobi",
        "device": devices.get(2).unwrap_or(&devices[0]),
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&report[key], value, "{key}");
    }
    assert!(report["relative_residual"].as_f64().unwrap() <= 1e-8);
    for key in ["iterations", "read_seconds", "setup_seconds", "solve_seconds"] {
        assert!(report[key].as_f64().unwrap() > 0.0, "{key}");
    }
}

#[test]
fn a_written_solution_is_right_and_serves_as_a_start_on_every_device() {
    let folder = folder();
    fs::write(
        folder.path().join("b.mtx"),
        "%%MatrixMarket matrix array real general\n3 1\n6\n10\n8\n",
    )
    .unwrap();
    for device in device_names(&mut command(folder.path(), "devices")) {
        let solve = |args| {
            json(
                0,
                &mut command(
                    folder.path(),
                    &format!("solve k.mtx --rhs b.mtx --device {device} {args}"),
                ),
            )
        };
        assert_eq!(solve("--precond none --out x.npy")["iterations"], 3);
        assert_eq!(solve("--x0 x.npy --out x.mtx")["iterations"], 0);
        let written = fs::read_to_string(folder.path().join("x.mtx")).unwrap();
        let x = Vec::from_iter(
            written.lines().skip(2).map(|line| (line.parse::<f64>().unwrap() * 1e9).round() / 1e9),
        );
        assert_eq!(x, [1.0, 2.0, 3.0]);
    }
}

#[test]
fn a_failure_has_status_1_and_still_reports_and_writes() {
    let folder = folder();
    let failing =
        || command(folder.path(), "solve poisson2d:20 --rhs random --max-iter 4 --out x.mtx");
    let report = json(1, &mut failing());
    assert_eq!(
        (&report["converged"], &report["reason"]),
        (&false.into(), &"iteration limit".into())
    );
    assert!(folder.path().join("x.mtx").exists());
    let (summary, _) = expect(1, &mut failing());
    assert!(summary.contains("did not converge after 4 iterations: iteration limit"), "{summary}");
}

#[test]
fn the_choices_are_reported_as_they_are_spelled() {
    let folder = folder();
    fs::write(folder.path().join("b.txt"), "6 1\n10 0\n8 0\n").unwrap();
    let args = "solve k.mtx --rhs b.txt --method gmres --precision bf16 --precond sgs --out x.mtx";
    let report = json(0, &mut command(folder.path(), args));
    for (key, value) in [
        ("method", "gmres"),
        ("precision", "bf16"),
        ("final_precision", "bf16"),
        ("preconditioner", "sgs"),
    ] {
        assert_eq!(report[key], value);
    }
    assert_eq!(io::read_dense(folder.path().join("x.mtx")).unwrap().shape(), [3, 2]);
    fs::write(folder.path().join("k.mtx"), K.replace("2 2 3", "2 2 -3")).unwrap();
    let (summary, _) = expect(1, &mut command(folder.path(), "solve k.mtx --max-iter 2"));
    assert!(summary.contains("try the method minres"), "{summary}");
}

#[test]
fn plots_are_drawn_and_keep_a_name_as_text() {
    let folder = folder();
    fs::write(folder.path().join("<b>&.mtx"), K).unwrap();
    for (verb, label) in [("solve", "iteration"), ("info", "column")] {
        expect(0, &mut command(folder.path(), &format!("{verb} <b>&.mtx --plot p.svg")));
        let picture = fs::read_to_string(folder.path().join("p.svg")).unwrap();
        assert!(picture.contains("&lt;b&gt;&amp;.mtx") && picture.contains(label), "{picture}");
        expect(0, &mut command(folder.path(), &format!("{verb} k.mtx --plot p.PNG")));
        assert!(fs::read(folder.path().join("p.PNG")).unwrap().starts_with(b"\x89PNG"));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn ctrl_c_ends_a_solve_with_the_best_x() {
    let folder = folder();
    let args =
        "solve poisson2d:400 --device cpu --method gmres --restart 1 --rtol 0 --out x.npy --json";
    let child = command(folder.path(), args).stdout(std::process::Stdio::piped()).spawn().unwrap();
    let catches_it = || {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let mask = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
        u64::from_str_radix(mask.trim(), 16).unwrap() & 2 != 0 || status.contains("zombie")
    };
    while !catches_it() {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    expect(0, Command::new("sh").args(["-c", &format!("sleep 0.2; kill -INT {}", child.id())]));
    let output = child.wait_with_output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &report["reason"]), (Some(1), &"interrupted".into()));
    assert_eq!(io::read_dense(folder.path().join("x.npy")).unwrap().shape(), [160_000]);
}

#[test]
fn info_describes_a_matrix() {
    let expected = serde_json::json!({
        "rows": 3, "cols": 3, "nnz": 7, "sum": 13.0, "frobenius_norm": 33_f64.sqrt(), "symmetric": true,
    });
    let folder = folder();
    assert_eq!(json(0, &mut command(folder.path(), "info k.mtx")), expected);
    fs::write(folder.path().join("k.mtx"), K.replace("symmetric", "general")).unwrap();
    assert_eq!(json(0, &mut command(folder.path(), "info k.mtx"))["symmetric"], false);
}

#[test]
fn bad_input_has_status_2_and_loses_nothing() {
    let folder = folder();
    fs::write(folder.path().join("bad.mtx"), K.replace("3 2 1", "4 2 1")).unwrap();
    fs::write(
        folder.path().join("row.mtx"),
        "%%MatrixMarket matrix array real general\n1 2\n1\n2\n",
    )
    .unwrap();
    let cases = [
        ("solve bad.mtx --out k.mtx", "bad.mtx:6: row 4 is outside the 3 rows declared on line 2"),
        ("info missing.mtx", "missing.mtx: "),
        ("solve row.mtx", "must be square"),
        (
            "solve k.mtx --rhs row.mtx",
            "row.mtx: the vector has 2 elements, but the matrix has 3 rows",
        ),
        ("solve k.mtx --out x.txt", ".mtx or .npy"),
        ("solve k.mtx --plot x.txt", ".svg or .png"),
        ("solve k.mtx --precond ilu", "chebyshev, sgs, amg"),
        ("solve k.mtx --rtol -1", "a tolerance is a number"),
        ("solve k.mtx --device gpu", "there is no device `gpu`"),
        ("solve poisson3d:0", "as in poisson3d:64"),
        ("solve poisson4d:3", "no such file or model"),
        ("solve poisson3d:100000", "out of memory"),
    ];
    for (args, expected) in cases {
        let (out, errors) = expect(2, &mut command(folder.path(), args));
        assert!(out.is_empty() && errors.contains(expected), "{args}: {errors}");
    }
    assert_eq!(fs::read_to_string(folder.path().join("k.mtx")).unwrap(), K);
}

#[test]
fn the_environment_picks_the_device_and_the_threads() {
    let folder = folder();
    let solve = |args| command(folder.path(), args);
    assert_eq!(json(0, solve("solve k.mtx").env("GRIDSTRIDE_DEVICE", "sim"))["device"], "sim");
    assert_eq!(
        json(0, solve("solve k.mtx --device cpu").env("GRIDSTRIDE_DEVICE", "sim"))["device"],
        "cpu"
    );
    assert!(expect(0, solve("devices").env("GRIDSTRIDE_THREADS", "3")).0.contains("3 threads"));
    assert!(
        expect(2, solve("solve k.mtx").env("GRIDSTRIDE_THREADS", "many"))
            .1
            .contains("GRIDSTRIDE_THREADS")
    );
}

#[test]
fn auto_says_so_when_it_passes_over_a_gpu() {
    let folder = folder();
    let has_gpu = device_names(&mut command(folder.path(), "devices")).len() > 2;
    let (out, errors) =
        expect(0, command(folder.path(), "solve k.mtx").env("GRIDSTRIDE_NVRTC", "/nowhere"));
    assert!(out.contains("on cpu"), "{out}");
    assert!(
        !has_gpu || errors.matches("using the CPU, not the GPU: cannot load NVRTC").count() == 1,
        "{errors}"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_useless_driver_leaves_the_other_devices() {
    let driver = |status, version| {
        format!(
            "int cuInit(unsigned flags) {{ return {status}; }}
             int cuDriverGetVersion(int* version) {{ *version = {version}; return 0; }}
             int cuDeviceGetCount(int* count) {{ *count = 1; return 0; }}"
        )
    };
    let cases = [
        ("int unrelated;".to_owned(), "is a stub"),
        (driver(34, 13_000), "is a stub"),
        (driver(100, 13_000), "finds no GPU"),
        (driver(0, 11_080), "is for CUDA 11.8"),
        (driver(0, 13_000), "lacks cuCtx"),
    ];
    for (source, expected) in cases {
        let folder = folder();
        fs::write(folder.path().join("stub.c"), source).unwrap();
        expect(
            0,
            Command::new("cc").current_dir(&folder).args([
                "-shared",
                "-fPIC",
                "stub.c",
                "-o",
                "libcuda.so",
            ]),
        );
        let with_stub = |args| {
            let mut command = command(folder.path(), args);
            command.env("LD_LIBRARY_PATH", folder.path());
            command
        };
        assert_eq!(device_names(&mut with_stub("devices")), ["cpu", "sim"]);
        assert_eq!(json(0, &mut with_stub("solve k.mtx"))["device"], "cpu");
        let (_, errors) = expect(2, &mut with_stub("solve k.mtx --device cuda"));
        assert!(errors.contains(expected), "{errors}");
    }
}

/// A scratch folder with a vocabulary, and with logits in which someone says "ab ba a".
fn recording() -> TempDir {
    let (folder, spoken) = (tempfile::tempdir().unwrap(), "_AB|_BA|A|_");
    let logits = spoken
        .chars()
        .flat_map(|it| "|AB_".chars().map(move |class| 20.0 * f32::from(class == it)));
    let logits = Array::from_slice(&Device::cpu(), &[1, spoken.len(), 4], &Vec::from_iter(logits));
    io::save_npy(folder.path().join("x.npy"), &logits.unwrap()).unwrap();
    fs::write(folder.path().join("v.json"), r#"{"|": 0, "A": 1, "B": 2, "<pad>": 3}"#).unwrap();
    folder
}

#[test]
fn ctc_decodes_scores_and_aligns() {
    let folder = recording();
    let ctc = |args: &str| command(folder.path(), &format!("ctc {args} x.npy --vocab v.json"));
    fs::write(folder.path().join("t.txt"), "\u{feff}Ab,\r\nbá “a”!").unwrap();
    for beam in [1, 5] {
        assert_eq!(json(0, &mut ctc(&format!("decode --beam {beam}")))["text"], "AB BA A");
    }
    assert!(json(0, &mut ctc("loss --text t.txt"))["loss"].as_f64().unwrap() < 1e-6);

    fs::write(folder.path().join("t.txt"), "Ab,\n12 a").unwrap();
    let (out, warning) =
        expect(0, &mut ctc("align --text t.txt --frame-seconds 0.5 --out t.json --json"));
    assert!(warning.contains("t.txt:2: the vocabulary cannot spell `12`"), "{warning}");
    assert_eq!(out, fs::read_to_string(folder.path().join("t.json")).unwrap());
    let word = &serde_json::from_str::<Value>(&out).unwrap()["words"][0];
    assert_eq!(
        (&word["word"], &word["end_frame"], &word["start"]),
        (&"Ab,".into(), &3.into(), &0.5.into())
    );
}

#[test]
fn ctc_names_what_is_wrong_and_keeps_the_old_file() {
    let folder = recording();
    for (name, text) in [
        ("long.txt", "ab ab ab ab"),
        ("odd.txt", "a 7"),
        ("none.txt", "…"),
        ("old.srt", "old"),
        ("big.txt", "a\nb\nc\nd\ne"),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    for (args, expected) in [
        ("align --text long.txt --out old.srt --vocab v.json", "needs 12 frames, but it has 11"),
        ("align --text none.txt --vocab v.json", "no words"),
        ("align --text odd.txt --out v.json --vocab v.json", "it is an input"),
        ("align --text odd.txt --frame-seconds 0 --vocab v.json", "more than 0 seconds"),
        ("loss --text long.txt --vocab v.json", "impossible"),
        ("loss --text odd.txt --vocab v.json", "cannot spell `7`"),
        ("decode --blank 4 --vocab v.json", "the blank is 4"),
        ("decode --vocab big.txt", "have 4 classes, but the vocabulary has 5 tokens"),
    ] {
        let (_, errors) = expect(2, &mut command(folder.path(), &format!("ctc {args} x.npy")));
        assert!(errors.contains(expected), "{args}: {errors}");
    }
    assert_eq!(fs::read_to_string(folder.path().join("old.srt")).unwrap(), "old");
}

#[test]
fn a_new_library_overwrites_nothing_and_leaves_nothing_after_a_mistake() {
    let folder = folder();
    let report = json(0, &mut command(folder.path(), "library new my-ops"));
    assert_eq!(report["library"], "my-ops/target/release/libmy_ops.so");
    for (args, message) in [
        ("new my-ops", "./my-ops exists already"),
        ("new ../up", "is not a letter and then"),
        ("new test", "a crate cannot have the name"),
        ("new other --gridstride-path .", ". is no checkout of gridstride"),
        ("inspect k.mtx", "cannot load k.mtx: it is no shared library"),
        ("check absent.so", "cannot load absent.so"),
    ] {
        let (_, errors) = expect(2, &mut command(folder.path(), &format!("library {args}")));
        assert!(errors.contains(message), "{errors}");
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[test]
fn inspect_says_what_a_library_offers() {
    let Some(libraries) = env::var_os("GRIDSTRIDE_TEST_LIBRARIES") else {
        return eprintln!("skipped, since GRIDSTRIDE_TEST_LIBRARIES is not set");
    };
    let inspect = || command(Path::new(&libraries), "library inspect libawkward.so");
    let report = json(0, &mut inspect());
    assert_eq!((&report["name"], &report["abi_version"]), (&"awkward".into(), &1.into()));
    let tally = &report["operators"][2];
    assert_eq!(tally["inputs"][1]["flags"], serde_json::json!(["optional", "mutated", "constant"]));
    assert_eq!((&tally["stateful"], &tally["devices"][1]), (&true.into(), &"cuda".into()));
    let (text, _) = expect(0, &mut inspect());
    assert!(
        text.contains("\ndropout(x, *, keep: float = 0.5, seed: int) -> y\n    Zeros in"),
        "{text}"
    );
}

#[test]
fn bench_gives_each_kernels_share_of_a_copy() {
    let folder = folder();
    let report = json(0, &mut command(folder.path(), "bench --rows 3"));
    let kernels = report["kernels"].as_array().unwrap();
    let speed = |it: &Value| it["bytes"].as_f64().unwrap() / it["seconds"].as_f64().unwrap();
    assert_eq!((&kernels[0]["name"], &kernels[0]["bytes"]), (&"copy".into(), &98_304.into()));
    for kernel in kernels {
        let share = kernel["share_of_copy"].as_f64().unwrap();
        assert!((share * speed(&kernels[0]) / speed(kernel) - 1.0).abs() < 1e-9, "{kernel}");
    }
    let (_, errors) = expect(2, &mut command(folder.path(), "bench --rows 4000000000"));
    assert!(errors.contains("memory"), "{errors}");
}
