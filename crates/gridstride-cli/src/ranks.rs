//! The ranks that a command runs on.

use gridstride::dist::Group;

use crate::Result;

/// Joins the other ranks of the job that this process belongs to.
pub type Connect<'a> = &'a dyn Fn() -> std::result::Result<Group, String>;

/// What the executable connects with.
#[cfg(feature = "mpi")]
pub fn mpi() -> std::result::Result<Group, String> {
    gridstride::dist::Mpi::world().map(Group::new).map_err(|error| error.to_string())
}

/// What the executable connects with.
#[cfg(not(feature = "mpi"))]
pub fn mpi() -> std::result::Result<Group, String> {
    Err("this gridstride was built without MPI: build it with `--features mpi`, \
         or run the command of the Python package, with mpi4py"
        .to_owned())
}

/// What launchers tell their processes of how many there are.
const SIZES: [&str; 3] = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"];

/// The launcher of another MPI starts processes that each take themselves for the whole job.
pub fn join(connect: Connect<'_>) -> Result<Group> {
    let group = connect()?;
    match SIZES.iter().find_map(|name| std::env::var(name).ok()?.parse::<usize>().ok()) {
        Some(started @ 2..) if group.size() == 1 => Err(format!(
            "{started} processes were started, but MPI sees only this one: \
             use the launcher of the MPI that gridstride runs on"
        )
        .into()),
        _ => Ok(group),
    }
}
