//! Capturing launches, and replaying them.

use gridstride::{Buffer, Device, InPlace, Scan, Sum, kernel, primitives};

use crate::reductions::item;
use crate::support::{assert_fails, buffer, size};

#[kernel]
fn add(x: u32, y: u32) -> u32 {
    x + y
}

#[kernel]
fn quotient(i: usize, x: &[u32]) -> u32 {
    60 / x[i]
}

on_every_device!(
    fn primitives_are_replayed(device: &Device) {
        let len = size(device, 700, 40_000);
        let (mut x, mut sorted) = (Buffer::<u32>::zeros(device, len)?, Buffer::zeros(device, len)?);
        let (mut distinct, mut sums) =
            (Buffer::zeros(device, len)?, Buffer::<u32>::zeros(device, len)?);
        let (mut graph, count) = device.capture(|stream| {
            primitives::sort(stream, &x, primitives::Ascending, &mut sorted)?;
            primitives::scan(stream, &sorted, Scan::inclusive(Sum), &mut sums)?;
            primitives::unique(stream, &sorted, &mut distinct)
        })?;
        for kinds in [7, 300] {
            let items = Vec::from_iter((0..len as u32).map(|i| i % kinds));
            x.copy_from_slice(&items)?;
            graph.replay()?;
            assert_eq!(distinct.to_vec()?[..count.read()?], Vec::from_iter(0..kinds));
            assert_eq!(sums.to_vec()?[len - 1], items.iter().sum::<u32>());
        }
    }

    fn a_replay_does_what_the_launches_would(device: &Device) {
        let (mut x, mut sums) =
            (buffer(device, [1_u32; 3000]), Buffer::<u32>::zeros(device, 3000)?);
        let (mut graph, total) = device.capture(|stream| {
            let mut fresh = Buffer::<u32>::zeros(stream, 3000)?;
            add::map(stream, (InPlace, 1), &mut fresh)?;
            add::map(stream, (InPlace, &fresh), &mut x)?;
            item::scan(stream, Scan::inclusive(Sum), (&x,), &mut sums)?;
            item::reduce(stream, 3000, Sum, (&x,))
        })?;
        assert_eq!(x.to_vec()?, [1; 3000], "a capture runs nothing");
        for value in 2..5 {
            graph.replay()?;
            assert_eq!(total.read()?, 3000 * value);
            assert!(sums.to_vec()?.into_iter().eq((1..=3000).map(|count| count * value)));
        }
        x.copy_from_slice(&[10; 3000])?;
        drop((x, sums));
        graph.replay()?;
        assert_eq!(total.read()?, 33_000);
    }

    fn a_replay_reports_its_fault_and_can_be_tried_again(device: &Device) {
        let mut x = buffer(device, [2, 0]);
        let (mut graph, total) =
            device.capture(|stream| quotient::reduce(stream, 2, Sum, (&x,)))?;
        assert_fails(graph.replay().and_then(|()| device.wait()), "division by zero");
        x.copy_from_slice(&[2, 3])?;
        graph.replay()?;
        assert_eq!(total.read()?, 50);
    }

    fn a_capture_refuses_what_a_replay_cannot_repeat(device: &Device) {
        let mut x = buffer(device, [1_u32; 3]);
        assert_fails(device.capture(|stream| stream.wait()), "cannot wait during a capture");
        assert_fails(device.capture(|stream| Buffer::from_slice(stream, &[1])), "during a capture");
        assert_fails(device.capture(|stream| stream.capture(|_| Ok(()))), "start another");
        assert_fails(device.capture(|stream| add::reduce(stream, Sum, (&x, 1))?.read()), "capture");
        let (mut empty, kept) = device.capture(|stream| Ok(stream.clone()))?;
        empty.replay()?;
        assert_fails(add::map(&kept, (InPlace, 1), &mut x), "capture has ended");
        assert_eq!(x.to_vec()?, [1; 3]);
    }
);
