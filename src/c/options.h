// The C++ options that each C struct stands for.
#pragma once

#include <gradine/ops/conv.h>
#include <gradine/ops/deform_conv.h>
#include <gradine/ops/layout.h>
#include <gradine/ops/nms.h>
#include <gradine/ops/pool.h>
#include <gradine/ops/roi.h>

#include <any>

#include "c/structs.h"

namespace gradine::c {

/// These leave the option at its default if the caller's is zero.
inline void take(Dims& option, const gradine_ints& given, std::string_view name) {
  if (const Dims values = to_dims(given, name); !values.empty()) option = values;
}

template <class Option, class Number>
void take(Option& option, Number given) {
  if (given != 0) option = given;
}

template <class From>
Padding padding_of(const From& from) {
  Padding padding;
  take(padding.begin, from.padding, "padding");
  padding.end = padding.begin;
  take(padding.end, from.end_padding, "end_padding");
  padding.is_same = from.same_padding != 0;
  require(!padding.is_same || from.padding.count + from.end_padding.count == 0,
          "same_padding is set, so expected no padding or end_padding");
  return padding;
}

template <class Options, class From>
Options window_options(const From& from) {
  Options options{.padding = padding_of(from)};
  take(options.stride, from.stride, "stride");
  if constexpr (requires { options.dilation; }) take(options.dilation, from.dilation, "dilation");
  if constexpr (requires { options.groups; }) take(options.groups, from.groups);
  return options;
}

template <class Options, class From>
Options pool_options(const From& from) {
  auto options = window_options<Options>(from);
  take(options.kernel, from.kernel, "kernel");
  take(options.output_size, from.output_size, "output_size");
  options.round_up = from.round_up != 0;
  return options;
}

template <class Options, class From>
Options region_options(const From& from) {
  Options options;
  take(options.output_size, from.output_size, "output_size");
  take(options.spatial_scale, from.spatial_scale);
  if constexpr (requires { options.sampling_ratio; }) options.sampling_ratio = from.sampling_ratio;
  return options;
}

/// With offsets, a scale of 0 for them is refused: it is more likely forgotten than meant.
inline double offset_scale(double scale, bool has_offsets, std::string_view name) {
  require(scale != 0 || !has_offsets,
          "{} is 0, so the offsets would move nothing: set it (0.1 is usual), or pass no offsets",
          name);
  return scale;
}

inline std::any to_options(const gradine_conv_options& from) {
  return window_options<ConvOptions>(from);
}

inline std::any to_options(const gradine_conv_transpose_options& from) {
  auto options = window_options<ConvTransposeOptions>(from);
  take(options.output_padding, from.output_padding, "output_padding");
  return options;
}

inline std::any to_options(const gradine_deform_conv_options& from) {
  return window_options<DeformConvOptions>(from);
}

inline std::any to_options(const gradine_max_pool_options& from) {
  auto options = pool_options<MaxPoolOptions>(from);
  options.ties = to_enum(from.ties, std::array{Ties::first, Ties::all}, "ties");
  return options;
}

inline std::any to_options(const gradine_avg_pool_options& from) {
  auto options = pool_options<AvgPoolOptions>(from);
  options.count_padding = from.exclude_padding == 0;
  take(options.divisor, from.divisor);
  return options;
}

inline std::any to_options(const gradine_permute_options& from) {
  return PermuteOptions{to_dims(from.order, "order")};
}

inline std::any to_options(const gradine_roi_pool_options& from) {
  return region_options<RoiPoolOptions>(from);
}

inline std::any to_options(const gradine_roi_align_options& from) {
  auto options = region_options<RoiAlignOptions>(from);
  options.aligned = from.aligned != 0;
  return options;
}

inline std::any to_options(const gradine_ps_roi_align_options& from) {
  return region_options<PsRoiAlignOptions>(from);
}

inline std::any to_options(const gradine_nms_options& from) {
  require(from.size != 0, "options is null, but iou_threshold has no default");
  return NmsOptions{from.iou_threshold};
}

inline std::any to_options(const gradine_deform_roi_pool_options& from, bool has_offsets) {
  auto options = region_options<DeformRoiPoolOptions>(from);
  options.gamma = offset_scale(from.gamma, has_offsets, "gamma");
  return options;
}

inline std::any to_options(const gradine_deform_ps_roi_pool_options& from, bool has_offsets) {
  auto options = region_options<DeformPsRoiPoolOptions>(from);
  take(options.group_size, from.group_size);
  take(options.part_size, from.part_size);
  take(options.sample_per_part, from.sample_per_part);
  options.trans_std = offset_scale(from.trans_std, has_offsets, "trans_std");
  return options;
}

}  // namespace gradine::c
