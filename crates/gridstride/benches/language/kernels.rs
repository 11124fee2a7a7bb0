//! gridstride's side. Every kernel is safe, so all its accesses are checked.

use gridstride::{
    Buffer, Device, DeviceId, Element, Float, InPlace, Scalar, Sum, Team, Teams, View, f16, kernel,
};

use crate::gravity::{Body, TILE, accelerate};
use crate::{Job, Result, input};

#[kernel]
fn axpy(a: f32, x: f32, y: f32) -> f32 {
    a.mul_add(x, y)
}

#[kernel]
fn stencil([i, j, k]: [usize; 3], u: View<f32, 3>, out: &mut f32) {
    let around = u[[i - 1, j, k]]
        + u[[i + 1, j, k]]
        + u[[i, j - 1, k]]
        + u[[i, j + 1, k]]
        + u[[i, j, k - 1]]
        + u[[i, j, k + 1]];
    *out = u[[i, j, k]].mul_add(6.0, -around);
}

#[kernel]
fn row_sum<T: Float>(mut team: Team, x: View<T, 2>, sum: &mut T::Wide) {
    let row = x.row(team.index());
    *sum = team.reduce(0..row.len(), Sum, |k| row[k]);
}

/// The form of n-body that suits a CPU: coordinates in arrays of their own, and a vector's lanes
/// on different sources.
#[kernel]
fn pull(mut team: Team, columns: View<f32, 2>, acceleration: &mut [f32; 3]) {
    let (x, y, z, mass) = (columns.row(0), columns.row(1), columns.row(2), columns.row(3));
    let body = |k: usize| Body { position: [x[k], y[k], z[k]], mass: mass[k] };
    let point = body(team.index()).position;
    *acceleration = team.reduce(0..x.len(), Sum, |k| body(k).add_pull(point, [-0.0; 3]));
}

struct Launches<T, F> {
    device: Device,
    out: Buffer<T>,
    launch: F,
    magnitude: fn(T) -> f64,
}

impl<T: Element, F: Fn(&Device, &mut Buffer<T>) -> gridstride::Result<()>> Job for Launches<T, F> {
    fn run(&mut self, count: usize) -> Result<()> {
        (0..count).try_for_each(|_| (self.launch)(&self.device, &mut self.out))?;
        Ok(self.device.wait()?)
    }

    fn check(&self) -> Result<f64> {
        Ok(self.out.to_vec()?.into_iter().map(self.magnitude).sum())
    }
}

fn launches<T: Element>(
    device: &Device,
    (out, magnitude): (Buffer<T>, fn(T) -> f64),
    launch: impl Fn(&Device, &mut Buffer<T>) -> gridstride::Result<()> + 'static,
) -> Result<Box<dyn Job>> {
    Ok(Box::new(Launches { device: device.clone(), out, launch, magnitude }))
}

fn scalars<T: Scalar>(out: Buffer<T>) -> (Buffer<T>, fn(T) -> f64) {
    (out, |value| value.cast::<f64>().abs())
}

fn inputs<T: Scalar>(device: &Device, len: usize) -> Result<Buffer<T>> {
    Ok(Buffer::from_slice(device, &Vec::from_iter((0..len).map(|i| input(i).cast())))?)
}

fn axpy_job<T: Float<Wide = f32>>(device: &Device, len: usize) -> Result<Box<dyn Job>> {
    let x = inputs::<T>(device, len)?;
    launches(device, scalars(inputs::<T>(device, len)?), move |device, y| {
        axpy::map(device, (0.125, &x, InPlace), y)
    })
}

fn rows_job<T: Float>(device: &Device, columns: usize) -> Result<Box<dyn Job>> {
    let rows = if device.id() == DeviceId::Cpu { 1 << 25 } else { 1 << 28 } / columns;
    let x = inputs::<T>(device, rows * columns)?;
    launches(device, scalars(Buffer::zeros(device, rows)?), move |device, sums| {
        row_sum::launch(device, rows, (x.view([rows, columns])?, sums))
    })
}

fn nbody_job(device: &Device, count: usize) -> Result<Box<dyn Job>> {
    let out = (
        Buffer::zeros(device, count)?,
        (|it| it.map(|it| f64::from(it.abs())).iter().sum()) as fn([f32; 3]) -> f64,
    );
    if device.id() == DeviceId::Cpu {
        let columns = inputs(device, 4 * count)?;
        return launches(device, out, move |device, out| {
            pull::launch(device, count, (columns.view([4, count])?, out))
        });
    }
    let body = |i| Body { position: [0, 1, 2].map(|k| input(4 * i + k)), mass: input(4 * i + 3) };
    let bodies = Buffer::from_slice(device, &Vec::from_iter((0..count).map(body)))?;
    launches(device, out, move |device, out| {
        accelerate::launch(
            device,
            Teams::new(count / TILE).size(TILE),
            (&bodies, TILE, out.rows(TILE)),
        )
    })
}

pub fn job(device: &Device, task: &str, size: usize) -> Result<Box<dyn Job>> {
    match task {
        "axpy_f32" | "launch" => axpy_job::<f32>(device, size),
        "axpy_f16" => axpy_job::<f16>(device, size),
        "rows_f32" => rows_job::<f32>(device, size),
        "rows_f16" => rows_job::<f16>(device, size),
        "nbody" => nbody_job(device, size),
        "stencil" => {
            let (u, shape) = (inputs(device, size.pow(3))?, [size; 3]);
            launches(device, scalars(Buffer::zeros(device, u.len())?), move |device, out| {
                let inside = shape.map(|side| 1..side - 1);
                stencil::launch(device, inside, (u.view(shape)?, &mut out.view_mut(shape)?))
            })
        }
        _ => Err(format!("there is no task `{task}`").into()),
    }
}
