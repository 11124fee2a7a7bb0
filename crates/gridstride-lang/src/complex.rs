//! Complex numbers. Those of a half type compute in `f32`, and round each part once.

use std::mem::offset_of;

use gridstride_macros::device;

use crate::call::{Constant, Function};
use crate::element::{ElementType, Field, Kind};
use crate::ir::Op;
use crate::lower::{Builder, Value};
use crate::param::{Binder, Param, Visit};
use crate::scalar::sealed;
use crate::{Arithmetic, Complex, Element, Float, Num, ScalarType, bf16, f16};

impl<T: Float> Constant for Complex<T> {
    fn to_value(&self) -> Value {
        Value::Record(vec![("re", self.re.to_value()), ("im", self.im.to_value())])
    }
}

// SAFETY: two scalars are declared and two are bound.
unsafe impl<T: Float> Param for Complex<T> {
    type Arg = Self;
    type Raw = Self;

    fn declare(builder: &mut Builder, name: &str, rank: usize) -> Value {
        let part = |part| (part, T::declare(builder, &format!("{name}.{part}"), rank));
        Value::Record(["re", "im"].map(part).into())
    }

    fn bind(arg: &Self, binder: &mut dyn Binder) -> Self {
        T::bind(&arg.re, binder);
        T::bind(&arg.im, binder);
        *arg
    }

    #[inline(always)]
    unsafe fn from_raw(raw: &Self, _: Visit<'_>) -> Self {
        *raw
    }
}

// SAFETY: the offsets are rustc's.
unsafe impl<T: Float> Element for Complex<T> {
    type Widened = Complex<T::Wide>;
    const ELEMENT: &'static ElementType = &ElementType::of::<Self>(Kind::Record(
        "Complex",
        &[
            Field { name: "re", offset: offset_of!(Self, re), ty: T::ELEMENT },
            Field { name: "im", offset: offset_of!(Self, im), ty: T::ELEMENT },
        ],
    ));

    #[inline(always)]
    fn to_widened(self) -> Self::Widened {
        ComplexMethods::wide(self)
    }

    #[inline(always)]
    fn from_widened(value: Self::Widened) -> Self {
        narrow(value.re, value.im)
    }
}

#[device]
fn narrow<T: Float>(re: T::Wide, im: T::Wide) -> Complex<T> {
    Complex { re: T::narrow(re), im: T::narrow(im) }
}

#[device]
fn add<T: Float>(a: Complex<T>, b: Complex<T>) -> Complex<T> {
    Complex { re: a.re + b.re, im: a.im + b.im }
}

#[device]
fn sub<T: Float>(a: Complex<T>, b: Complex<T>) -> Complex<T> {
    Complex { re: a.re - b.re, im: a.im - b.im }
}

#[device]
fn mul<T: Float>(a: Complex<T>, b: Complex<T>) -> Complex<T> {
    let (a, b) = (a.wide(), b.wide());
    narrow(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)
}

/// Divides by the larger part first, so that no square overflows (Smith, 1962).
#[device]
fn div<T: Float>(a: Complex<T>, b: Complex<T>) -> Complex<T> {
    let (a, b) = (a.wide(), b.wide());
    // Multiplying both by −i makes the real part the larger.
    let turn = |z: Complex<T::Wide>| Complex { re: z.im, im: -z.re };
    let (a, b) = if b.re.abs() >= b.im.abs() { (a, b) } else { (turn(a), turn(b)) };
    let ratio = if b.im == T::Wide::ZERO { b.im } else { b.im / b.re };
    let scale = b.re + b.im * ratio;
    narrow((a.re + a.im * ratio) / scale, (a.im - a.re * ratio) / scale)
}

#[device]
fn neg<T: Float>(a: Complex<T>) -> Complex<T> {
    Complex { re: -a.re, im: -a.im }
}

#[device]
fn eq<T: Float>(a: Complex<T>, b: Complex<T>) -> bool {
    a.re == b.re && a.im == b.im
}

#[device]
fn ne<T: Float>(a: Complex<T>, b: Complex<T>) -> bool {
    !eq(a, b)
}

impl<T: Float> sealed::Sealed for Complex<T> {}

impl<T: Float> Arithmetic for Complex<T> {
    crate::scalar::methods! {
        fn native_add(self, other: Self) -> Self = add(self, other);
        fn native_sub(self, other: Self) -> Self = sub(self, other);
        fn native_mul(self, other: Self) -> Self = mul(self, other);
        fn native_div(self, other: Self) -> Self = div(self, other);
        fn native_neg(self) -> Self = neg(self);
    }
}

/// The function that is `op` on complex numbers whose parts have type `part`.
pub(crate) fn operator(op: Op, part: ScalarType) -> Option<Function> {
    fn of<T: Float>(op: Op) -> Option<Function> {
        Some(match op {
            Op::Add => Function::called_by(|z| add::on_device::<T>(z, z)),
            Op::Sub => Function::called_by(|z| sub::on_device::<T>(z, z)),
            Op::Mul => Function::called_by(|z| mul::on_device::<T>(z, z)),
            Op::Div => Function::called_by(|z| div::on_device::<T>(z, z)),
            Op::Eq => Function::called_by(|z| eq::on_device::<T>(z, z)),
            Op::Ne => Function::called_by(|z| ne::on_device::<T>(z, z)),
            Op::Neg => Function::called_by(neg::on_device::<T>),
            _ => return None,
        })
    }
    match part {
        ScalarType::F16 => of::<f16>(op),
        ScalarType::BF16 => of::<bf16>(op),
        ScalarType::F32 => of::<f32>(op),
        _ => of::<f64>(op),
    }
}

/// The methods of `num_complex` that a kernel has, and `wide`.
#[device]
#[allow(missing_docs)]
pub trait ComplexMethods<T: Float> {
    fn new(re: T, im: T) -> Self;
    fn from_polar(radius: T, angle: T) -> Self;
    fn wide(self) -> Complex<T::Wide>;
    fn conj(self) -> Self;
    fn scale(self, factor: T) -> Self;
    fn unscale(self, divisor: T) -> Self;
    fn inv(self) -> Self;
    fn norm_sqr(self) -> T;
    fn norm(self) -> T;
    fn arg(self) -> T;
    fn exp(self) -> Self;
    fn ln(self) -> Self;
    fn sqrt(self) -> Self;
}

#[device]
impl<T: Float> ComplexMethods<T> for Complex<T> {
    fn new(re: T, im: T) -> Self {
        Self { re, im }
    }

    fn from_polar(radius: T, angle: T) -> Self {
        let (sine, cosine) = angle.wide().sin_cos();
        narrow(radius.wide() * cosine, radius.wide() * sine)
    }

    fn wide(self) -> Complex<T::Wide> {
        Complex { re: self.re.wide(), im: self.im.wide() }
    }

    fn conj(self) -> Self {
        Self { re: self.re, im: -self.im }
    }

    fn scale(self, factor: T) -> Self {
        Self { re: self.re * factor, im: self.im * factor }
    }

    fn unscale(self, divisor: T) -> Self {
        Self { re: self.re / divisor, im: self.im / divisor }
    }

    fn inv(self) -> Self {
        div(Self { re: T::ONE, im: T::ZERO }, self)
    }

    fn norm_sqr(self) -> T {
        let Complex { re, im } = self.wide();
        T::narrow(re * re + im * im)
    }

    fn norm(self) -> T {
        self.re.hypot(self.im)
    }

    fn arg(self) -> T {
        self.im.atan2(self.re)
    }

    fn exp(self) -> Self {
        let Complex { re, im } = self.wide();
        let (radius, (sine, cosine)) = (re.exp(), im.sin_cos());
        // A real argument has a real result, an infinite one too.
        narrow(radius * cosine, if im == T::Wide::ZERO { im } else { radius * sine })
    }

    fn ln(self) -> Self {
        let z = self.wide();
        narrow(z.norm().ln(), z.arg())
    }

    fn sqrt(self) -> Self {
        let (Complex { re, im }, half) = (self.wide(), 0.5 as T::Wide);
        let larger = (half * re.abs() + half * re.hypot(im)).sqrt();
        let smaller = if im == T::Wide::ZERO { im.abs() } else { half * im.abs() / larger };
        let (re, magnitude) =
            if re < T::Wide::ZERO { (smaller, larger) } else { (larger, smaller) };
        narrow(re, magnitude.copysign(im))
    }
}
