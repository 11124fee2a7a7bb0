//! Launches of kernels that run once for each tile.

use gridstride_lang::SharedSlice;
use gridstride_lang::call::Call;
use gridstride_lang::lower::{Builder, Value};
use gridstride_lang::param::{Fixed, Form, Param, Params, Visit};

use super::arguments::Arguments;
use super::body::Body;
use super::program::Recipe;
use super::{Shape, Signature, Tiles};
use crate::level::Tile;
use crate::{Buffer, DeviceId, Result, Stream, cpu};

/// What a program knows of its tiles: `items` and `width`; a chain's length and words; the trees.
type TileParams<'a> = (Fixed<(usize, usize)>, (usize, usize), SharedSlice<'a, u64>);

/// Runs `kernel` for each of `tiles`, which were made for this stream's device.
pub fn launch<P: Params, C: Call<Output = ()>>(
    stream: &Stream,
    signature: &'static Signature,
    kernel: impl Fn(Tile, P) -> C + Copy + Send + Sync,
    tiles: Tiles,
    args: P::Arg,
) -> Result<()> {
    let mut arguments = Arguments::new(stream, signature, Form::Grid);
    let raw = arguments.bind::<P>(&args)?;
    // SAFETY: no parameter depends on the index.
    let native = move |tile| unsafe { kernel(tile, P::from_raw(&raw, Visit::flat(&0))).run() };
    let build = |builder: &mut Builder, _: &[_]| {
        let (body, tile) = (Body::declare::<P, C>(builder, signature, 0), declare(builder));
        body.call(builder, tile, &[])
    };
    // SAFETY: the arguments follow the parameters, and `native` holds raw arguments alone.
    unsafe { run(tiles, arguments, native, Recipe::new(&build)) }
}

/// Adds a program's last parameters, and returns its tile.
pub(super) fn declare(builder: &mut Builder) -> Value {
    let params = TileParams::declare(builder, "tile", 0);
    Tile::lowered(builder, [params.get("0").get("0"), params.get("1")], params.get("2"))
}

/// Runs `native` on a CPU, and elsewhere the recipe, whose parameters end with [`declare`]'s.
///
/// # Safety
///
/// As for [`Arguments::run_natively`] and for [`Recipe::launch`].
pub(super) unsafe fn run(
    tiles: Tiles,
    arguments: Arguments<'_>,
    native: impl Fn(Tile) + Send + Sync,
    recipe: Recipe<'_>,
) -> Result<()> {
    if tiles.count == 0 {
        return Ok(());
    }
    if arguments.stream.device() != DeviceId::Cpu {
        // SAFETY: the caller's promise.
        return unsafe { run_in_lanes(tiles, arguments, recipe) };
    }
    let name = arguments.signature.name;
    let work = move || {
        cpu::run_tiles(name, (tiles.count, tiles.take_turns), &|index, it| {
            native(Tile::native(tiles, index, it))
        })
    };
    // SAFETY: the caller's promise.
    unsafe { arguments.run_natively(work) }
}

/// # Safety
///
/// As for [`run`].
unsafe fn run_in_lanes(tiles: Tiles, mut arguments: Arguments, recipe: Recipe) -> Result<()> {
    let Tiles { tiling, count, chain_len, chain_words, .. } = tiles;
    let shape = Shape::new(count, tiling.threads).checked(arguments.signature)?;
    let mut trees = Buffer::zeros(arguments.stream, count / chain_len * chain_words)?;
    let sizes = Fixed((tiling.items, tiling.width));
    TileParams::bind(&(sizes, (chain_len, chain_words), &mut trees), &mut arguments);
    // SAFETY: the caller's promise.
    unsafe { recipe.with_min_blocks(tiling.min_blocks).launch(shape, arguments) }
}
