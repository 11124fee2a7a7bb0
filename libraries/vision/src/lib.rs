//! Five operators from computer vision, as an operator library. docs/libraries/vision.md defines them.

mod correlation;
mod count_sketch;
mod deformable;
mod ps_roi_pool;
mod regions;
mod roi_align;

gridstride::export!(
    roi_align::RoiAlign,
    ps_roi_pool::PsRoiPool,
    deformable::DeformablePsRoiPool,
    correlation::Correlation,
    count_sketch::CountSketch,
);
