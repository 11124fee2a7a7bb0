//! The lane level: one GPU thread's view of its launch.
//!
//! It has no native form. On `cpu`, a kernel that takes a [`Grid`] is interpreted.

use gridstride_lang::ir::{Atomic, Expr, Op, Position, Space, Stmt, Type, WARP_SIZE};
use gridstride_lang::lower::{Builder, Lowered, Value};
use gridstride_lang::op::Counter;
use gridstride_lang::{Scalar, ScalarType, SharedSlice, Words};
use gridstride_macros::device;

/// Whether this code runs in lanes, on `cuda` or `sim`, and not natively.
///
/// An `if` on it is decided before either branch is compiled for the device.
#[device]
#[lower(|_, _| Ok(Expr::constant(true).into()))]
pub fn has_lanes() -> bool {
    false
}

/// A thread's handle on the grid of blocks that it runs in. Blocks are made of whole warps.
#[derive(Clone, Copy)]
pub struct Grid(());

impl Grid {
    /// Stands in where native code needs a grid that it never uses.
    pub(super) const UNUSED: Self = Self(());
}

fn lanes_only() -> ! {
    unreachable!("lane-level code never runs natively")
}

fn position(position: Position) -> Lowered {
    Ok(Expr::Position(position).cast(ScalarType::U64).into())
}

#[device]
#[allow(unused_variables)]
impl Grid {
    /// This thread's number in its block.
    #[lower(|_, _| position(Position::Thread))]
    pub fn thread(self) -> usize {
        lanes_only()
    }

    /// The number of threads in a block.
    #[lower(|_, _| position(Position::Threads))]
    pub fn threads(self) -> usize {
        lanes_only()
    }

    /// This block's number.
    #[lower(|_, _| position(Position::Block))]
    pub fn block(self) -> usize {
        lanes_only()
    }

    /// The number of blocks.
    #[lower(|_, _| position(Position::Blocks))]
    pub fn blocks(self) -> usize {
        lanes_only()
    }

    /// This thread's number in its warp.
    pub fn lane(self) -> usize {
        self.thread() % WARP_SIZE
    }

    /// This warp's number in its block.
    pub fn warp(self) -> usize {
        self.thread() / WARP_SIZE
    }

    /// This thread's share of `0..len`, for a `for` loop: *the* grid-stride loop.
    ///
    /// The lanes of a warp get consecutive indices, so if `len` is a multiple of the warp's size,
    /// they all run the same number of steps. The arithmetic is 64-bit.
    pub fn stride(self, len: usize) -> Counter<usize> {
        let start = self.block() * self.threads() + self.thread();
        Counter { start, end: len, step: self.blocks() * self.threads() }
    }

    /// `N` elements that the threads of this block share, not initialised. Each place where the
    /// call is inlined has its own.
    #[lower(|builder, _| Ok(Value::Slice(builder.array(T::TYPE, N, Space::Block))))]
    pub fn shared<T: Scalar, const N: usize>(self) -> SharedSlice<'static, T> {
        lanes_only()
    }

    /// Waits for the whole block, and orders its accesses to memory.
    ///
    /// # Safety
    ///
    /// Every thread of the block gets here.
    #[lower(|builder, _| {
        builder.push(Stmt::Barrier(builder.site()));
        Ok(Value::UNIT)
    })]
    pub unsafe fn barrier(self) {
        lanes_only()
    }

    /// The `value` of the lane whose number is this one's with `bits` flipped.
    ///
    /// # Safety
    ///
    /// Every lane of the warp gets here, and `bits` is below the warp's size.
    #[lower(shuffle_xor)]
    pub unsafe fn shuffle_xor<V: Words>(self, value: V, bits: u32) -> V {
        lanes_only()
    }

    /// Loads `cells[index]`, and sees what was written before the additions that made its value.
    ///
    /// # Safety
    ///
    /// `cells` is a buffer, `index` is below its length, and no plain access races with this one.
    #[lower(|builder, args| atomic(builder, args, Atomic::Acquire))]
    pub unsafe fn load_acquire(self, cells: SharedSlice<u64>, index: usize) -> u64 {
        lanes_only()
    }

    /// Adds to `cells[index]`, and publishes what was written before.
    ///
    /// # Safety
    ///
    /// As for [`load_acquire`](Self::load_acquire).
    #[lower(|builder, args| {
        atomic(builder, args, Atomic::ReleaseAdd(args[3].scalar())).map(|_| Value::UNIT)
    })]
    pub unsafe fn add_release(self, cells: SharedSlice<u64>, index: usize, value: u64) {
        lanes_only()
    }

    /// Both of the above at once. Returns the value before the addition.
    ///
    /// # Safety
    ///
    /// As for [`load_acquire`](Self::load_acquire).
    #[lower(|builder, args| atomic(builder, args, Atomic::AcquireReleaseAdd(args[3].scalar())))]
    pub unsafe fn fetch_add(self, cells: SharedSlice<u64>, index: usize, value: u64) -> u64 {
        lanes_only()
    }

    /// Writes the scalars of `value` to the words from `first` on.
    ///
    /// # Safety
    ///
    /// As for [`SharedSlice::set`], for each of those words.
    #[lower(put)]
    pub unsafe fn put<V: Words>(self, words: SharedSlice<u64>, first: usize, value: V) {
        lanes_only()
    }

    /// Reads what [`put`](Self::put) wrote. `model` is any value of that type.
    ///
    /// # Safety
    ///
    /// As for [`SharedSlice::get`], for each of those words.
    #[lower(take)]
    pub unsafe fn take<V: Words>(self, words: SharedSlice<u64>, first: usize, model: V) -> V {
        lanes_only()
    }
}

fn shuffle_xor(builder: &mut Builder, args: &[Value]) -> Lowered {
    args[1].map_scalars(&mut |value| {
        let result = builder.var("other", value.ty(), false);
        builder.push(Stmt::ShuffleXor {
            result,
            value,
            bits: args[2].scalar(),
            site: builder.site(),
        });
        Ok(Expr::Var(result))
    })
}

fn atomic(builder: &mut Builder, args: &[Value], access: Atomic) -> Lowered {
    let result = builder.var("old", Type::INDEX, false);
    let at = builder.address(&args[1].slice(), args[2].scalar());
    builder.push(Stmt::Atomic { result, at, access });
    Ok(Expr::Var(result).into())
}

/// Visits each scalar of the value in `put`'s or `take`'s arguments, with the word that holds it.
fn map_words(
    builder: &mut Builder,
    args: &[Value],
    visit: impl Fn(&mut Builder, Value, Expr) -> Lowered<Expr>,
) -> Lowered {
    let mut offsets = 0_usize..;
    args[3].map_scalars(&mut |scalar| {
        let offset = Expr::constant(offsets.next().expect("endless"));
        let word = builder.element(&args[1], Expr::op(Op::Add, [args[2].scalar(), offset]));
        visit(builder, Value::Element(word), scalar)
    })
}

fn put(builder: &mut Builder, args: &[Value]) -> Lowered {
    map_words(builder, args, |builder, word, scalar| {
        let bits = scalar.clone().bitcast(scalar.ty().scalar().bits());
        builder.write(&word, &bits.cast(ScalarType::U64).into()).map(|_| scalar)
    })?;
    Ok(Value::UNIT)
}

fn take(builder: &mut Builder, args: &[Value]) -> Lowered {
    map_words(builder, args, |builder, word, model| {
        let (word, ty) = (builder.read(&word).scalar(), model.ty().scalar());
        Ok(if ty.is_float() { word.cast(ty.bits()).bitcast(ty) } else { word.cast(ty) })
    })
}
