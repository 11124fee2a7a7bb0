//! The lane level: one GPU thread's view of its launch, and the GPU's own operations.

use gridstride_lang::ir::{Exchange, Expr, Position, Shuffle, Space, Stmt, WARP_SIZE};
use gridstride_lang::lower::{Builder, Lowered, Value};
use gridstride_lang::steps::Counter;
use gridstride_lang::{Element, Scalar, ScalarType, SharedSlice};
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
///
/// A kernel that takes one first runs once in each thread of a [`Shape`](crate::Shape), as a CUDA
/// kernel does. On `cpu` it is interpreted, which is slow.
#[derive(Clone, Copy)]
pub struct Grid(());

impl Grid {
    /// Stands in where native code needs a grid that it never uses.
    pub(super) const UNUSED: Self = Self(());
    /// A grid, while a kernel is lowered.
    pub(crate) const LOWERED: Value = Value::UNIT;
}

pub(super) fn lanes_only() -> ! {
    unreachable!("lane-level code never runs natively")
}

fn position(builder: &Builder, position: Position) -> Lowered {
    Ok(builder.position(position).cast(ScalarType::U64).into())
}

#[device]
#[track_caller]
impl Grid {
    /// This thread's number in its block.
    #[lower(|builder, _| position(builder, Position::Thread))]
    pub fn thread(self) -> usize {
        lanes_only()
    }

    /// The number of threads in a block. The compiler knows it.
    #[lower(|builder, _| position(builder, Position::Threads))]
    pub fn threads(self) -> usize {
        lanes_only()
    }

    /// This block's number.
    #[lower(|builder, _| position(builder, Position::Block))]
    pub fn block(self) -> usize {
        lanes_only()
    }

    /// The number of blocks.
    #[lower(|builder, _| position(builder, Position::Blocks))]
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

    /// The number of warps in a block.
    pub fn warps(self) -> usize {
        self.threads() / WARP_SIZE
    }

    /// This thread's number in the grid.
    pub fn index(self) -> usize {
        self.block() * self.threads() + self.thread()
    }

    /// This thread's share of `0..len`, for a `for` loop: *the* grid-stride loop.
    ///
    /// The lanes of a warp get consecutive indices, so if `len` is a multiple of the warp's size,
    /// they all run the same number of steps. The arithmetic is 64-bit.
    pub fn stride(self, len: usize) -> Counter<usize> {
        self.members().stride(len)
    }

    /// `N` elements that the threads of this block share, not initialised. Each place where the
    /// call is inlined has its own. For a size that the launch gives, take a
    /// [`DynamicShared`](super::DynamicShared).
    #[lower(|builder, _| Ok(Value::Slice(builder.array(T::ELEMENT, N, Space::Block))))]
    pub fn shared<T: Element, const N: usize>(self) -> SharedSlice<'static, T> {
        lanes_only()
    }

    /// Waits for the whole block, and orders its accesses to memory: `__syncthreads`.
    ///
    /// # Safety
    ///
    /// Every thread of the block gets here.
    #[lower(|builder, _| statement(builder, Stmt::Barrier(builder.site())))]
    pub unsafe fn barrier(self) {
        lanes_only()
    }

    /// Waits for the whole grid, and orders its accesses to memory. It makes the launch
    /// [cooperative](crate::Shape::cooperative).
    ///
    /// # Safety
    ///
    /// Every thread of the grid gets here.
    #[lower(|builder, _| statement(builder, Stmt::GridBarrier(builder.site())))]
    pub unsafe fn sync(self) {
        lanes_only()
    }
}

macro_rules! shuffles {
    ($($doc:literal $name:ident($operand:ident) $mode:ident;)*) => {$(
        #[device]
        #[track_caller]
        #[allow(unused_variables)]
        impl Grid {
            #[doc = $doc]
            ///
            /// The warp is cut into groups of `width` lanes. Where the group has no such lane,
            /// this one gets its own value. [`Lanes`](super::Lanes) has a safe form.
            ///
            /// # Safety
            ///
            /// The lanes of `mask`, which has this one and the one that is read, get here with the
            /// same mask. `width` is a power of two up to 32.
            #[lower(|builder, args| shuffle::<V>(builder, args, Shuffle::$mode))]
            pub unsafe fn $name<V: Element>(self, mask: u32, value: V, $operand: usize, width: usize) -> V {
                lanes_only()
            }
        }
    )*};
}

shuffles! {
    "The `value` of the group's lane `lane % width`: `__shfl_sync`." shuffle(lane) Index;
    "The `value` of the lane `delta % 32` below: `__shfl_up_sync`." shuffle_up(delta) Up;
    "The `value` of the lane `delta % 32` above: `__shfl_down_sync`." shuffle_down(delta) Down;
    "The `value` of the lane whose number differs in `bits`, which may be in an earlier group: \
    `__shfl_xor_sync`." shuffle_xor(bits) Xor;
}

#[device]
#[track_caller]
#[allow(unused_variables)]
impl Grid {
    /// The lanes of `mask` for which `holds` is true.
    ///
    /// # Safety
    ///
    /// The lanes of `mask`, which has this one, get here with the same mask.
    #[lower(|builder, args| Ok(meet(builder, args, Exchange::Ballot(args[2].scalar())).into()))]
    pub unsafe fn ballot(self, mask: u32, holds: bool) -> u32 {
        lanes_only()
    }

    /// Whether `holds` is true for a lane of `mask`.
    ///
    /// # Safety
    ///
    /// As for [`ballot`](Self::ballot).
    pub unsafe fn any(self, mask: u32, holds: bool) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.ballot(mask, holds) != 0 }
    }

    /// Whether `holds` is true for every lane of `mask`.
    ///
    /// # Safety
    ///
    /// As for [`ballot`](Self::ballot).
    pub unsafe fn all(self, mask: u32, holds: bool) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.ballot(mask, !holds) == 0 }
    }

    /// The lanes of `mask` whose `value` has the same bits as this one's.
    ///
    /// # Safety
    ///
    /// As for [`ballot`](Self::ballot).
    #[lower(|builder, args| Ok(meet(builder, args, Exchange::Match(args[2].scalar())).into()))]
    pub unsafe fn match_any<T: Scalar>(self, mask: u32, value: T) -> u32 {
        lanes_only()
    }

    /// Waits for the lanes of `mask`, and orders their accesses to memory, which a shuffle does
    /// not: `__syncwarp`.
    ///
    /// # Safety
    ///
    /// As for [`ballot`](Self::ballot).
    #[lower(|builder, args| {
        meet(builder, args, Exchange::Barrier);
        Ok(Value::UNIT)
    })]
    pub unsafe fn sync_warp(self, mask: u32) {
        lanes_only()
    }
}

fn statement(builder: &mut Builder, statement: Stmt) -> Lowered {
    builder.push(statement);
    Ok(Value::UNIT)
}

/// `args` start with the grid and the mask.
fn meet(builder: &mut Builder, args: &[Value], exchange: Exchange) -> Expr {
    let result = builder.var("other", exchange.result(), false);
    builder.push(Stmt::Warp { result, mask: args[1].scalar(), exchange, site: builder.site() });
    Expr::Var(result)
}

fn shuffle<V: Element>(builder: &mut Builder, args: &[Value], mode: Shuffle) -> Lowered {
    let [lane, width] =
        [3, 4].map(|k| builder.pin("lane", &args[k].scalar().cast(ScalarType::U32)));
    let scalars = builder.flatten(V::ELEMENT, &args[2]).into_iter();
    let exchange =
        |value| Exchange::Shuffle { mode, value, lane: lane.clone(), width: width.clone() };
    Ok(Value::assemble(V::ELEMENT, &mut scalars.map(|it| meet(builder, args, exchange(it)))))
}
