//! Memory orders and scopes.

use std::sync::atomic::{self, Ordering};

use gridstride_macros::device;

use crate::ir::{self, Scope, Stmt};
use crate::lower::{Builder, Lowered, Value};

/// What an atomic access orders, as in Rust, and among which threads: by default, those of the
/// device. It must be known when the kernel is compiled.
///
/// A load uses only the acquiring half of an order, and a store only the releasing half.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Order {
    acquires: bool,
    releases: bool,
    is_sequential: bool,
    /// A [`Scope`].
    scope: u8,
}

impl Order {
    /// The access is indivisible, and orders nothing else.
    pub const RELAXED: Self =
        Self { acquires: false, releases: false, is_sequential: false, scope: Scope::Device as u8 };
    /// Later accesses see what came before the release that this one reads from.
    pub const ACQUIRE: Self = Self { acquires: true, ..Self::RELAXED };
    /// Earlier accesses are seen by whoever acquires this one's value.
    pub const RELEASE: Self = Self { releases: true, ..Self::RELAXED };
    /// Both [`ACQUIRE`](Self::ACQUIRE) and [`RELEASE`](Self::RELEASE).
    pub const ACQ_REL: Self = Self { acquires: true, ..Self::RELEASE };
    /// Also, all threads see all such accesses in one order.
    pub const SEQ_CST: Self = Self { is_sequential: true, ..Self::ACQ_REL };

    /// The standard library's order for an access that may load and may store.
    #[inline(always)]
    pub(super) fn native(self, loads: bool, stores: bool) -> Ordering {
        match (self.acquires && loads, self.releases && stores) {
            _ if self.is_sequential => Ordering::SeqCst,
            (false, false) => Ordering::Relaxed,
            (true, false) => Ordering::Acquire,
            (false, true) => Ordering::Release,
            (true, true) => Ordering::AcqRel,
        }
    }

    /// The IR's order for a value of this type.
    pub(super) fn lower(builder: &Builder, order: &Value) -> Lowered<ir::Order> {
        let fields = ["acquires", "releases", "is_sequential", "scope"];
        let [Some(acquires), Some(releases), Some(is_sequential), Some(scope)] =
            fields.map(|name| order.get(name).scalar().as_const())
        else {
            return builder.fail("an `Order` cannot be chosen at run time: use a constant");
        };
        Ok(ir::Order {
            acquires: acquires != 0,
            releases: releases != 0,
            is_sequential: is_sequential != 0,
            scope: [Scope::Block, Scope::Device, Scope::System][scope as usize],
        })
    }
}

#[device]
impl Order {
    /// The same order among the threads of one block or team, which is cheaper in a buffer.
    ///
    /// # Safety
    ///
    /// Any access from another block to the same cell is ordered with this one by other means.
    pub unsafe fn in_block(self) -> Self {
        Self { scope: const { Scope::Block as u8 }, ..self }
    }

    /// The same order among the host and all GPUs.
    pub fn in_system(self) -> Self {
        Self { scope: const { Scope::System as u8 }, ..self }
    }
}

/// Orders this thread's accesses through the relaxed or volatile ones around it, as in Rust.
#[device]
#[lower(|builder, args| {
    let order = Order::lower(builder, &args[0])?;
    builder.push(Stmt::Fence(order));
    Ok(Value::UNIT)
})]
pub fn fence(order: Order) {
    if order.acquires || order.releases {
        atomic::fence(order.native(true, true));
    }
}
