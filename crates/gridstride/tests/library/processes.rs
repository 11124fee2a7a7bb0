//! What concerns a whole process: the environment, `fork`, the kernel cache and peak memory.
#![cfg(unix)]

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::Command;
use std::thread;

use gridstride::solve::{Options, Params, Preconditioner, Solver, cg};
use gridstride::sparse::models;
use gridstride::{Buffer, Device, Error, Scalar};

use crate::launches::touchy_sum;
use crate::runtime::sum_of_ones;
use crate::support::{
    Outcome, alone, assert_fails, buffer, cuda, has_nvrtc, is_child, sim, succeed, this_test,
};

/// Runs `check` in a forked child, and waits for it to pass.
fn in_fork(check: impl FnOnce()) {
    // SAFETY: the child leaves by `_exit`, and the parent waits for exactly that child.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            libc::_exit(catch_unwind(AssertUnwindSafe(check)).is_err().into());
        }
        let mut status = -1;
        libc::waitpid(child, &mut status, 0);
        assert_eq!(status, 0);
    }
}

#[test]
fn the_cpu_works_after_fork() -> Outcome {
    alone(|| {
        let check = || assert_eq!(sum_of_ones(&Device::cpu(), 1 << 22).unwrap(), 4_194_304);
        check();
        in_fork(check);
        check();
        Ok(())
    })
}

#[test]
fn cuda_is_refused_after_fork_and_the_parent_is_unharmed() -> Outcome {
    alone(|| {
        let Some(device) = cuda() else { return Ok(()) };
        let mut array = Some(buffer(&device, [1, 2, 3]));
        assert_eq!(sum_of_ones(&device, 10)?, 10);
        in_fork(|| {
            drop(array.take());
            assert_fails(sum_of_ones(&device, 10), "spawn");
            assert!(matches!(Device::cuda(0), Err(Error::Forked)));
        });
        assert_eq!(array.unwrap().to_vec()?, [1, 2, 3]);
        Ok(())
    })
}

#[test]
fn the_bits_do_not_depend_on_the_number_of_threads() -> Outcome {
    if is_child() {
        let (device, a) = (Device::cpu(), models::diffusion3d(30)?);
        let (x, info) =
            cg(&device, &a, &vec![1.0; 27_000], Preconditioner::Jacobi, &Params::default())?;
        let digest = x.iter().fold(0_u64, |digest, it| digest.rotate_left(7) ^ it.to_word());
        eprintln!("bits: {} {} {digest}", touchy_sum(&device, 1_000_003), info.iterations);
        return Ok(());
    }
    let bits =
        ["1", "2", "7"].map(|threads| succeed(this_test().env("GRIDSTRIDE_THREADS", threads)));
    assert!(bits[0].contains("bits: ") && bits.iter().all(|it| *it == bits[0]), "{bits:?}");
    Ok(())
}

#[test]
fn a_kernels_cuda_c_is_printed_on_request() -> Outcome {
    if is_child() {
        assert_eq!(sum_of_ones(&sim(0), 3)? + sum_of_ones(&sim(0), 4)?, 7);
        return Ok(());
    }
    let printed = |names| succeed(this_test().env("GRIDSTRIDE_PRINT", names));
    assert_eq!(
        printed("other,add").matches("__global__ void __launch_bounds__(64) add_kernel(").count(),
        1
    );
    assert!(!printed("other").contains("__global__"));
    Ok(())
}

#[test]
fn a_launch_can_be_made_to_return_its_own_fault() -> Outcome {
    #[gridstride::kernel]
    fn inverse(i: usize) -> usize {
        1 / i
    }

    if is_child() {
        let device = cuda().unwrap_or_else(|| sim(0));
        assert_fails(inverse::launch(&device, 1, ()), "division by zero");
        return Ok(());
    }
    succeed(this_test().env("GRIDSTRIDE_SYNC", "1"));
    Ok(())
}

#[test]
fn the_kernel_cache_survives_sharing_damage_and_refusal() -> Outcome {
    let Some(device) = cuda().or_else(|| has_nvrtc().then(|| sim(0))) else { return Ok(()) };
    if is_child() {
        assert_eq!(sum_of_ones(&device, 1000)?, 1000);
        return Ok(());
    }
    let folder = tempfile::tempdir()?;
    let using = |cache: &Path| -> Command {
        let mut command = this_test();
        command.env("GRIDSTRIDE_CACHE_DIR", cache);
        command
    };
    let cache = folder.path().join("new/cache");
    let files = || Vec::from_iter(fs::read_dir(&cache).unwrap().map(|entry| entry.unwrap().path()));
    let without_nvrtc =
        || using(&cache).env("GRIDSTRIDE_NVRTC", "/nowhere").output().unwrap().status.success();

    assert!(!without_nvrtc(), "a cold cache needs NVRTC");
    thread::scope(|scope| {
        for mut command in (0..8).map(|_| using(&cache)) {
            scope.spawn(move || succeed(&mut command));
        }
    });
    assert!(files().iter().all(|file| file.extension().is_some_and(|it| it == "cubin")));
    assert!(without_nvrtc(), "a warm cache does not");

    let cut_in_half = || {
        for file in files() {
            let bytes = fs::read(&file).unwrap();
            fs::write(file, &bytes[..bytes.len() / 2]).unwrap();
        }
    };
    cut_in_half();
    succeed(&mut using(&cache));
    assert!(without_nvrtc(), "a damaged file is replaced");

    cut_in_half();
    fs::set_permissions(&cache, Permissions::from_mode(0o555))?;
    succeed(&mut using(&cache));
    fs::set_permissions(&cache, Permissions::from_mode(0o755))?;
    // Not even root can make a folder inside a file.
    succeed(&mut using(&files()[0].join("cache")));
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn a_solve_holds_the_matrix_one_copy_and_eight_vectors() -> Outcome {
    alone(|| {
        let (device, before) = (Device::cpu(), peak_bytes());
        let a = models::diffusion3d(128)?.into_device(&device)?;
        let rows = a.shape().0;
        let mut solver = Solver::new(&a, Options::default())?;
        let (mut b, mut x) = (Buffer::stage(&device, rows)?, Buffer::zeros(&device, rows)?);
        b.fill(1.0);
        assert_eq!(
            solver.solve(&b.finish()?, &mut x, &Params::default().max_iterations(3))?.iterations,
            3
        );

        // The copy is in bands, with no columns. Less than a vector is allowed for everything else.
        let (matrix, copy, vector) = (12 * a.nnz() + 8 * rows, 7 * 8 * rows + 3 * rows, 8 * rows);
        let used = peak_bytes() - before;
        assert!(
            used < matrix + copy + 9 * vector,
            "{:.2} vectors",
            (used - matrix - copy) as f64 / vector as f64
        );
        Ok(())
    })
}

#[cfg(target_os = "linux")]
fn peak_bytes() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() * 1024
}

#[test]
#[cfg(target_os = "linux")]
fn reading_a_file_peaks_below_three_times_its_matrix() -> Outcome {
    use std::io::{BufWriter, Write};

    alone(|| {
        let (file, rows) = (tempfile::NamedTempFile::new()?, 250_000);
        let mut text = BufWriter::new(file.as_file());
        writeln!(
            text,
            "%%MatrixMarket matrix coordinate real general\n{rows} {rows} {}",
            8 * rows
        )?;
        (0..8 * rows).try_for_each(|k| writeln!(text, "{} {} 0.25", k % rows + 1, k / 8 + 1))?;
        text.flush()?;
        let before = peak_bytes();
        let a = gridstride::io::read_matrix(file.path())?;
        let ratio = (peak_bytes() - before) as f64 / (12 * a.nnz() + 4 * rows) as f64;
        assert!(ratio < 3.0 && a.nnz() == 8 * rows, "{ratio}");
        Ok(())
    })
}
