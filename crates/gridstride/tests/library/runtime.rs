//! Devices, buffers and streams.

use std::thread;

use gridstride::{Buffer, Device, DeviceId, Error, InPlace, Sum, kernel};

use crate::support::{assert_fails, buffer, size};

#[kernel]
pub fn add(x: u64, y: u64) -> u64 {
    x + y
}

pub fn sum_of_ones(device: &Device, len: usize) -> gridstride::Result<u64> {
    add::reduce(device, Sum, (&Buffer::<u64>::zeros(device, len)?, 1))?.read()
}

on_every_device!(
    fn values_survive_the_round_trip(device: &Device) {
        // Around the size of a transfer's chunk, and over several.
        for len in [0, 1, 1000, (1 << 19) - 1, 1 << 19, (1 << 19) + 1, 5 << 19 | 3] {
            let values = Vec::from_iter((0..len).map(|i: u32| i.wrapping_mul(2_654_435_761)));
            assert!(Buffer::from_slice(device, &values)?.to_vec()? == values, "length {len}");
            assert!(
                Buffer::<u32>::zeros(device, len as usize)?.to_vec()?.iter().all(|it| *it == 0)
            );
        }
        let mut staged = Buffer::stage(device, 3)?;
        staged[1] = true;
        assert_eq!(staged.finish()?.to_vec()?, [false, true, false]);
        assert_fails(
            buffer(device, [1, 2]).copy_from_slice(&[1]),
            "the buffer has 2 elements, the slice 1",
        );
    }

    fn an_impossible_allocation_is_an_error_and_no_more(device: &Device) {
        assert!(matches!(Buffer::<u8>::zeros(device, 1 << 46), Err(Error::OutOfMemory { .. })));
        assert!(matches!(Buffer::<f64>::zeros(device, usize::MAX), Err(Error::OutOfMemory { .. })));
        assert_eq!(sum_of_ones(device, 10)?, 10);
    }

    fn threads_share_a_device(device: &Device) {
        let (len, rounds) = size(device, (100, 5), (5000, 200));
        let work = |k: u64| {
            let len = len + k;
            let full = buffer(device, vec![k; len as usize]);
            for _ in 0..rounds {
                assert_eq!(add::reduce(device, Sum, (&full, 0)).unwrap().read().unwrap(), k * len);
            }
        };
        thread::scope(|scope| (0..8).for_each(|k| _ = scope.spawn(move || work(k))));
    }

    fn work_on_a_buffer_is_ordered_across_streams(device: &Device) {
        let (len, rounds) = size(device, (100, 6), (1 << 20, 200));
        let streams = [device.new_stream()?, device.new_stream()?];
        let mut counts = Buffer::<u64>::zeros(device, len)?;
        for round in 0..rounds {
            add::map(&streams[round % 2], (InPlace, 1), &mut counts)?;
        }
        let total = add::reduce(&streams[0], Sum, (&counts, 0))?;
        assert!(counts.to_vec()?.iter().all(|count| *count == rounds as u64));
        drop(counts);
        assert_eq!(total.read()?, (len * rounds) as u64);
    }

    fn a_device_opens_by_its_name_and_is_listed(device: &Device) {
        assert_eq!(Device::open(&device.id().to_string())?.id(), device.id());
        assert!(Device::list().into_iter().flatten().any(|info| info.id == device.id()));
    }
);

#[test]
fn a_bad_name_is_an_error() {
    for name in ["gpu", "", "cuda:", "cuda:-1", "CPU"] {
        assert_fails(Device::open(name), "choose auto, cpu, cuda, cuda:N or sim");
    }
    assert_fails(Device::open("cuda:9999"), "cannot use cuda");
}

#[test]
#[ignore = "takes most of the GPU's memory"]
fn freed_gpu_memory_is_used_again() {
    let Some(device) = crate::support::cuda() else { return };
    let info =
        Device::list().into_iter().flatten().find(|info| info.id == DeviceId::Cuda(0)).unwrap();
    let take = |percent| Buffer::<u8>::zeros(&device, info.memory as usize / 100 * percent);
    drop(take(60).unwrap());
    let most = take(70).unwrap();
    assert!(matches!(take(40), Err(Error::OutOfMemory { .. })));
    drop(most);
    assert_eq!(sum_of_ones(&device, 10).unwrap(), 10);
}
