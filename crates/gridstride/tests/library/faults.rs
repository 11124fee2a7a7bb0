//! A failed check comes back as an error with its line, strands no thread, and harms nothing.

use gridstride::{
    Buffer, Device, DeviceId, Error, FaultKind, Result, SharedSlice, Sum, device, kernel,
};

use gridstride_runtime::Work;
use gridstride_runtime::level::{DeviceTeam, Indices};

use crate::support::{buffer, sim, size};

const FIRST_LINE: u32 = line!();
#[kernel]
fn misbehave(i: usize, how: u8, x: &[u32], out: &mut u32) {
    let mut local = [0; 4];
    if i == 70 && how == 0 {
        *out = x[i];
    } else if i == 70 && how == 1 {
        local[i] = 1;
    } else if i == 70 && how == 2 {
        *out = x[2..i].len() as u32;
    } else if i == 70 && how == 3 {
        *out = 1 / x[0];
    }
    assert!(i != 70 || how != 4, "seventy is unlucky");
    *out += local[0] + 1;
}

#[kernel]
fn next_nonzero(i: usize, x: &[u32]) -> usize {
    let mut k = i;
    while x[k] == 0 {
        k += 1;
    }
    k
}

#[kernel]
fn wild_bound(i: usize, x: &[u32]) -> u32 {
    let mut sum = 0;
    for k in i..usize::MAX {
        sum += x[k];
    }
    sum
}

#[kernel]
fn quotient(i: usize, by: usize) -> usize {
    i / (by - 1)
}

/// One step fails, in a loop that nothing else would end.
#[kernel]
fn endless(mut team: DeviceTeam, x: &[u32], y: SharedSlice<u32>) {
    loop {
        team.update(y.len(), y, Indices, move |_, i| x[i]);
    }
}

#[device]
fn first(x: &[u32]) -> u32 {
    x[0]
}

/// The fault that a launch gives, at once or at the next wait.
fn fault_of<T>(device: &Device, launched: Result<T>) -> (&'static str, gridstride::Fault) {
    match launched.and_then(|_| device.wait()) {
        Err(Error::Fault { kernel, fault }) => (kernel, *fault),
        other => panic!("expected a fault, found {other:?}"),
    }
}

on_every_device!(
    fn a_fault_names_its_kernel_and_line(device: &Device) {
        let (x, mut out) = (buffer(device, [0; 3]), Buffer::zeros(device, 100)?);
        let cases = [
            (FaultKind::Index, 5, vec![70, 3]),
            (FaultKind::Index, 7, vec![70, 4]),
            (FaultKind::Range, 9, vec![2, 70, 3]),
            (FaultKind::DivisionByZero, 11, vec![]),
            (FaultKind::Assertion("seventy is unlucky"), 13, vec![]),
        ];
        for (how, (kind, line, values)) in cases.into_iter().enumerate() {
            let (kernel, fault) =
                fault_of(device, misbehave::launch(device, 100, (how as u8, &x, &mut out)));
            assert_eq!((kernel, fault.kind), ("misbehave", kind));
            assert_eq!((fault.site.file, fault.site.line), (file!(), FIRST_LINE + line));
            assert_eq!(
                fault.values,
                if let DeviceId::Cuda(_) = device.id() { vec![] } else { values }
            );
            assert_eq!(out.to_vec()?[70], 0, "a thread does nothing after its fault");
        }
        misbehave::launch(device, 100, (9, &x, &mut out))?;
        assert_eq!(out.to_vec()?[70], 1);
    }

    fn a_divisor_that_is_an_argument_is_checked_in_each_launch(device: &Device) {
        for by in [3, 0] {
            let total = quotient::reduce(device, 6, Sum, (by,))?.read()?;
            assert_eq!(total, if by == 3 { 6 } else { 0 });
            let (_, fault) = fault_of(device, quotient::reduce(device, 6, Sum, (1,)));
            assert_eq!(fault.kind, FaultKind::DivisionByZero);
        }
    }

    fn a_fault_ends_loops(device: &Device) {
        let len = size(device, 200, 300_000);
        let zeros = Buffer::zeros(device, 100)?;
        assert_eq!(
            fault_of(device, next_nonzero::reduce(device, len, Sum, (&zeros,))).0,
            "next_nonzero"
        );
        assert_eq!(
            fault_of(device, wild_bound::reduce(device, len, Sum, (&zeros,))).0,
            "wild_bound"
        );
        assert_eq!(next_nonzero::reduce(device, 3, Sum, (&buffer(device, [0, 0, 1]),))?.read()?, 6);
    }

    fn a_fault_strands_no_member_of_a_team(device: &Device) {
        for len in [40, size(device, 3000, 500_000)] {
            let (x, mut y) = (Buffer::zeros(device, len - 1)?, Buffer::zeros(device, len)?);
            let launched = endless::launch(device, Work { lanes: len, steps: len }, (&x, &mut y));
            assert_eq!(fault_of(device, launched).1.kind, FaultKind::Index);
        }
    }

    fn a_fault_reaches_its_own_stream_and_the_readers_of_its_output(device: &Device) {
        let (x, mut out) = (buffer(device, [0; 3]), Buffer::zeros(device, 100)?);
        let stream = device.new_stream()?;
        let launched = misbehave::launch(&stream, 100, (0, &x, &mut out));
        assert!(matches!(launched.clone().and_then(|()| out.to_vec()), Err(Error::Fault { .. })));
        assert!(matches!(launched.and_then(|()| stream.wait()), Err(Error::Fault { .. })));
        device.wait().and(stream.wait())?;
    }

    fn a_fault_spares_streams_that_only_share_its_input(device: &Device) {
        let (x, streams) = (buffer(device, [0; 3]), [device.new_stream()?, device.new_stream()?]);
        let (mut bad, mut good) =
            (Buffer::zeros(&streams[0], 100)?, Buffer::zeros(&streams[1], 100)?);
        let launched = misbehave::launch(&streams[0], 100, (0, &x, &mut bad));
        misbehave::launch(&streams[1], 100, (9, &x, &mut good))?;
        assert_eq!((good.to_vec()?, x.to_vec()?), (vec![1; 100], vec![0; 3]));
        assert!(matches!(launched.and_then(|()| bad.to_vec()), Err(Error::Fault { .. })));
    }
);

#[test]
fn the_simulator_checks_unchecked_accesses() {
    #[kernel]
    unsafe fn peek(i: usize, x: &[u32]) -> u32 {
        // SAFETY: the launcher's promise.
        unsafe { *x[1..].get_unchecked(i) }
    }

    let device = sim(0);
    // SAFETY: the simulator checks the access, and stops before it.
    let launched = unsafe { peek::reduce(&device, 3, Sum, (&buffer(&device, [0; 3]),)) };
    assert_eq!(fault_of(&device, launched).1.values, [3, 3]);
}

#[test]
#[should_panic(expected = "index 0 is out of bounds for length 0")]
fn outside_a_launch_a_fault_is_a_panic() {
    first(&[]);
}
