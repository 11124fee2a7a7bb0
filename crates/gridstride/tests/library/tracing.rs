//! What a kernel prints, and what the profile records.

use std::fs;

use gridstride::{Device, DeviceId, Sum, Team, f16, kernel};
use serde_json::Value;

use crate::reductions::item;
use crate::support::{buffer, is_child, succeed, this_test};

#[kernel]
fn chatter(i: usize, x: &[f16]) {
    let pair = (-(i as i8), [true, i == 1]);
    println!("@ {i:02}: {:.2} {pair:?} {{%d}} {:#x}", x[i], u64::MAX - i as u64);
}

#[kernel]
fn announce(team: Team) {
    println!("@ team {}", team.index());
}

on_every_device!(
    fn println_formats_as_in_rust(device: &Device) {
        if is_child() {
            chatter::launch(device, 2, (&buffer(device, [0.5, -3.0].map(f16::from_f32)),))?;
            announce::launch(device, 1, ())?;
            return Ok(device.wait()?);
        }
        let output = String::from_utf8(this_test().output()?.stdout)?;
        let mut lines =
            Vec::from_iter(output.lines().filter_map(|line| Some(line.split_once("@ ")?.1)));
        lines.sort_unstable();
        let expected = [
            "00: 0.50 (0, [true, false]) {%d} 0xffffffffffffffff",
            "01: -3.00 (-1, [true, true]) {%d} 0xfffffffffffffffe",
            "team 0",
        ];
        assert_eq!(lines, expected, "{output}");
    }

    fn the_profile_has_kernels_copies_and_allocations(device: &Device) {
        if is_child() {
            assert_eq!(
                item::reduce(device, 1000, Sum, (&buffer(device, [1_u32; 1000]),))?.read()?,
                1000
            );
            return Ok(());
        }
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("trace.json");
        succeed(this_test().env("GRIDSTRIDE_PROFILE", &path));
        let events: Vec<Value> = serde_json::from_slice(&fs::read(path)?)?;
        let find = |name: &str| {
            events
                .iter()
                .find(|it| it["name"] == name)
                .unwrap_or_else(|| panic!("{name}: {events:#?}"))
        };
        let steps = ["allocate", "upload", "item", "download"].map(find);
        assert_eq!(
            steps.map(|it| it["cat"].as_str().unwrap()),
            ["memory", "copy", "kernel", "copy"]
        );
        assert_eq!(
            (&steps[1]["args"]["bytes"], &steps[3]["args"]["bytes"]),
            (&4000.into(), &4.into())
        );
        assert!(
            steps[1..].is_sorted_by_key(|it| it["ts"].as_f64())
                && steps.iter().all(|it| it["ph"] == "X")
        );
        assert_eq!(steps[2]["pid"] != 0, matches!(device.id(), DeviceId::Cuda(_)));
    }
);
