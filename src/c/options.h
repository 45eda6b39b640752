// The C++ options that each C struct stands for.
#pragma once

#include <gradine/c.h>

#include <any>

namespace gradine::c {

std::any to_options(const gradine_conv_options& from);
std::any to_options(const gradine_conv_transpose_options& from);
std::any to_options(const gradine_deform_conv_options& from);
std::any to_options(const gradine_max_pool_options& from);
std::any to_options(const gradine_avg_pool_options& from);
std::any to_options(const gradine_permute_options& from);
std::any to_options(const gradine_roi_pool_options& from);
std::any to_options(const gradine_roi_align_options& from);
std::any to_options(const gradine_ps_roi_align_options& from);
std::any to_options(const gradine_nms_options& from);
/// With offsets, these two refuse a scale of 0 for them: it is more likely forgotten than meant.
std::any to_options(const gradine_deform_roi_pool_options& from, bool has_offsets);
std::any to_options(const gradine_deform_ps_roi_pool_options& from, bool has_offsets);

}  // namespace gradine::c
