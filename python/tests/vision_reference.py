"""The operators of the vision library, as plain loops in float64."""

from itertools import product
from math import ceil, copysign, floor

import numpy as np


def rounded(x):
    return copysign(floor(abs(x) + 0.5), x)


def bilinear(planes, y, x):
    """Each pixel counts by how near it is."""
    rows, columns = planes.shape[-2:]
    down = np.maximum(1 - abs(np.arange(rows) - np.clip(y, 0, rows - 1)), 0)
    across = np.maximum(1 - abs(np.arange(columns) - np.clip(x, 0, columns - 1)), 0)
    return down @ planes @ across


def roi_align(x, rois, output_size, spatial_scale, sampling_ratio, aligned):
    out = np.zeros((len(rois), x.shape[1], *output_size))
    for k, i, j in np.ndindex(len(rois), *output_size):
        left, top, right, bottom = rois[k, 1:] * spatial_scale - 0.5 * aligned
        places = []
        for low, high, own, bins in [(top, bottom, i, 0), (left, right, j, 1)]:
            size = (high - low if aligned else max(high - low, 1)) / output_size[bins]
            count = sampling_ratio if sampling_ratio > 0 else ceil(size)
            places.append([low + size * (own + (n + 0.5) / count) for n in range(count)])
        for y, z in product(*places):
            if -1 <= y <= x.shape[2] and -1 <= z <= x.shape[3]:
                sample = bilinear(x[int(rois[k, 0])], y, z)
                out[k, :, i, j] += sample / len(places[0]) / len(places[1])
    return out


def ps_roi_pool(x, rois, output_size, spatial_scale):
    x = x.reshape(len(x), -1, *output_size, *x.shape[2:])
    out = np.zeros((len(rois), *x.shape[1:4]))
    for k, i, j in np.ndindex(len(rois), *output_size):
        left, top, right, bottom = (int(rounded(it * spatial_scale)) for it in rois[k, 1:])
        cuts = []
        for low, high, own, axis in [(top, bottom, i, 0), (left, right, j, 1)]:
            size = max(high - low, 1) / output_size[axis]
            ends = low + floor(own * size), low + ceil((own + 1) * size)
            cuts.append(slice(*np.clip(ends, 0, x.shape[4 + axis] - 1)))
        pixels = x[int(rois[k, 0]), :, i, j, *cuts]
        out[k, :, i, j] = pixels.mean(axis=(1, 2)) if pixels.size else 0
    return out


def deformable_ps_roi_pool(
    x, rois, offsets=None, *, output_size, spatial_scale, group_size, sample_per_part, trans_std
):
    x, bins = x.reshape(len(x), -1, group_size, group_size, *x.shape[2:]), np.array(output_size)
    out = np.zeros((len(rois), x.shape[1], *bins))
    for k, channel, *own in np.ndindex(out.shape):
        left, top, right, bottom = map(rounded, rois[k, 1:])
        low = np.array([top, left]) * spatial_scale - 0.5
        size = np.maximum(np.array([bottom + 1, right + 1]) * spatial_scale - 0.5 - low, 0.1)
        start = low + own * size / bins
        if offsets is not None:
            pairs = offsets[k].reshape(-1, 2, *offsets.shape[2:])
            part = np.array(own) * offsets.shape[2:] // bins
            start += pairs[channel * len(pairs) // x.shape[1], ::-1, *part] * trans_std * size
        plane = x[int(rois[k, 0]), channel, *(np.array(own) * group_size // bins)]
        steps = np.ndindex(sample_per_part, sample_per_part)
        places = [start + np.array(step) * (size / bins / sample_per_part) for step in steps]
        inside = [it for it in places if (it >= -0.5).all() and (it + 0.5 <= plane.shape).all()]
        out[k, channel, *own] = np.mean([bilinear(plane, *it) for it in inside] or [0])
    return out


def correlation(a, b, kernel_size, max_displacement, stride1, stride2, pad_size, is_multiply):
    a, b = (np.pad(it, [(0, 0)] * 2 + [(pad_size, pad_size)] * 2) for it in (a, b))
    last = max_displacement + kernel_size - 1
    rows, columns = (range(max_displacement, it - last, stride1) for it in a.shape[2:])
    radius = max_displacement // stride2
    moves = list(product(range(-radius * stride2, radius * stride2 + 1, stride2), repeat=2))
    out = np.zeros((len(a), len(moves), len(rows), len(columns)))
    for (k, (dy, dx)), (i, y), (j, x) in product(*map(enumerate, (moves, rows, columns))):
        p = a[:, :, y:, x:][..., :kernel_size, :kernel_size]
        q = b[:, :, y + dy :, x + dx :][..., :kernel_size, :kernel_size]
        out[:, k, i, j] = (p * q if is_multiply else abs(p - q)).mean(axis=(1, 2, 3))
    return out


def count_sketch(x, h, s, out_dim):
    return x @ (np.eye(out_dim)[h] * s[:, None])
