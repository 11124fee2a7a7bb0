//! `gridstride devices`.

use gridstride::Device;
use indicatif::BinaryBytes;
use serde_json::json;

use crate::output::Report;

pub fn run() -> Report {
    let (mut devices, mut problems, mut summary) = (Vec::new(), Vec::new(), Vec::new());
    for device in Device::list() {
        match device {
            Ok(device) => {
                let (name, description) = (device.id.to_string(), device.description);
                devices.push(json!({
                    "name": name,
                    "description": description,
                    "memory_bytes": device.memory,
                }));
                summary.push((name, format!("{description}, {}", BinaryBytes(device.memory))));
            }
            Err(error) => {
                eprintln!("note: {error}");
                problems.push(error.to_string());
            }
        }
    }
    Report { json: json!({ "devices": devices, "unavailable": problems }), summary }
}
