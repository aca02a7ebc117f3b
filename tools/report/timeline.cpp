// SPDX-License-Identifier: MIT
// A trace as papers on scheduling draw it: a row for each track, an arrow up for a release and an
// arrow down for a deadline. What is closer together than the eye can tell is drawn once, so the
// file's size depends on the picture's and not on the trace's.
#include <algorithm>

#include "gpurt/text.h"
#include "report/recording.h"
#include "report/svg.h"

namespace gpurt::report {
namespace {

using command::formatted;
using command::show_time;

constexpr double kLanesWidth = 860, kRightMargin = 28, kTop = 36, kMaxLabelWidth = 220;
constexpr double kRowHeight = 38, kBarHeight = 16, kWaitHeight = 6, kArrowHeight = 27;
// Pixels: the narrowest bar or gap, and the least distance between two marks of a kind.
constexpr double kFinest = 0.6, kMarkSpacing = 4;
constexpr size_t kMaxRows = 128;
// An open window ends when a row has this many releases, or bars.
constexpr size_t kReadableJobs = 30, kReadableBars = 120;

constexpr std::string_view kWaiting = R"(fill="#c4c4c4")";

enum Mark { kUp, kDown, kCross, kDiamond, kNrMarks };

// `at` is on the row's baseline.
void draw_mark(Svg& svg, Mark mark, Point at) {
  const double x = at.x, base = at.y, top = base - kArrowHeight;
  constexpr std::string_view kRed = R"(stroke="#d00000" stroke-width="2.2")";
  if (mark == kUp) {
    svg.line({{x, base}, {x, top}, {x - 3, top + 5}, {x, top}, {x + 3, top + 5}}, kAxis);
  } else if (mark == kDown) {
    svg.line({{x, top}, {x, base}, {x - 3, base - 5}, {x, base}, {x + 3, base - 5}}, kAxis);
  } else if (mark == kCross) {
    svg.line({{x - 4, top}, {x + 4, top + 8}}, kRed);
    svg.line({{x + 4, top}, {x - 4, top + 8}}, kRed);
  } else {
    svg.polygon({{x, top}, {x + 4, top + 4}, {x, top + 8}, {x - 4, top + 4}}, R"(fill="#7b2d8e")");
  }
}

struct Row {
  std::string label;
  size_t colour = 0;
  std::vector<Span> spans;
  std::vector<uint64_t> marks_ns[kNrMarks];
};

// A vGPU's rows are together, and have one colour.
std::vector<Row> make_rows(const Recording& recording) {
  std::vector<std::vector<Span>> spans = find_spans(recording);
  const std::vector<std::string> labels = track_labels(recording);
  std::map<std::string_view, size_t> colours;
  std::vector<Row> rows(labels.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    const Track& track = recording.tracks[i];
    rows[i].label = shortened(labels[i], kMaxLabelWidth);
    if (track.engine == GPURT_ENGINE_COPY) rows[i].label += " (copy)";
    rows[i].colour = colours.emplace(track.vgpu, colours.size()).first->second;
    rows[i].spans = std::move(spans[i]);
  }
  for (const Record& record : recording.records) {
    auto& marks_ns = rows[record.track].marks_ns;
    if (record.kind == EventKind::kRelease) {
      marks_ns[kUp].push_back(record.time_ns);
      if (record.deadline_ns) marks_ns[kDown].push_back(record.deadline_ns);
    } else if (record.kind == EventKind::kMiss) {
      marks_ns[kCross].push_back(record.deadline_ns ? record.deadline_ns : record.time_ns);
    } else if (record.kind == EventKind::kOverdue || record.kind == EventKind::kPolicyFault) {
      marks_ns[kDiamond].push_back(record.time_ns);
    }
  }
  std::ranges::stable_sort(rows, {}, &Row::colour);
  return rows;
}

uint64_t readable_end_ns(const std::vector<Row>& rows, uint64_t from_ns, uint64_t end_ns) {
  for (const Row& row : rows) {
    size_t jobs = 0, bars = 0;
    for (const uint64_t release_ns : row.marks_ns[kUp])
      if (release_ns > from_ns && ++jobs == kReadableJobs) end_ns = std::min(end_ns, release_ns);
    for (const Span& span : row.spans)
      if (span.running && span.from_ns > from_ns && ++bars == kReadableBars)
        end_ns = std::min(end_ns, span.from_ns);
  }
  return std::max(end_ns, from_ns + 1);
}

class Timeline {
 public:
  Timeline(Svg& svg, double left, uint64_t from_ns, uint64_t to_ns)
      : svg_(svg), left_(left), from_ns_(from_ns), to_ns_(to_ns) {}

  void draw_axis(double bottom) {
    const uint64_t length_ns = to_ns_ - from_ns_;
    const auto [unit, unit_ns] = length_ns >= 3'000'000'000 ? std::pair("s", 1e9)
                                 : length_ns >= 1'000'000   ? std::pair("ms", 1e6)
                                                            : std::pair("\u00b5s", 1e3);
    for (const Tick& tick : ticks(double(from_ns_) / unit_ns, double(to_ns_) / unit_ns, 12)) {
      const double x = place(tick.value * unit_ns);
      svg_.line({{x, kTop}, {x, bottom}}, kGrid);
      svg_.line({{x, bottom}, {x, bottom + 4}}, kAxis);
      svg_.text({x, bottom + 18}, tick.label, kCentred);
    }
    svg_.line({{left_, bottom}, {left_ + kLanesWidth, bottom}}, kAxis);
    svg_.text({left_ + kLanesWidth / 2, bottom + 37}, formatted("time ({})", unit), kCentred);
  }

  void draw_row(const Row& row, double base) {
    svg_.text({left_ - 10, base - 4}, row.label, kFlushRight);
    draw_bars(row, false, base, kWaitHeight, kWaiting);
    draw_bars(row, true, base, kBarHeight, formatted(R"(fill="{}")", colour(row.colour)));
    svg_.line({{left_, base}, {left_ + kLanesWidth, base}}, R"(stroke="#999")");
    for (const Mark mark : {kUp, kDown, kCross, kDiamond}) draw_marks(row, mark, base);
  }

  void draw_legend() {
    Point at{left_, 22};
    const auto caption = [&](double indent, const char* text) {
      svg_.text({at.x + indent, at.y}, text);
      at.x += indent + text_width(text) + 18;
    };
    svg_.rectangle({at.x, at.y - 12}, 22, kBarHeight, formatted(R"(fill="{}")", colour(0)));
    caption(28, "running");
    svg_.rectangle({at.x, at.y - 2}, 22, kWaitHeight, kWaiting);
    caption(28, "waiting");
    static constexpr const char* kCaptions[] = {"release", "deadline", "miss",
                                                "overdue slice, or policy fault"};
    for (const Mark mark : {kUp, kDown, kCross, kDiamond}) {
      if (!drawn_[mark]) continue;
      draw_mark(svg_, mark, {at.x + 4, at.y + (mark >= kCross ? kArrowHeight - 8 : 9)});
      caption(14, kCaptions[mark]);
    }
  }

 private:
  double place(double ns) const {
    const double fraction = (ns - double(from_ns_)) / double(to_ns_ - from_ns_);
    return left_ + kLanesWidth * std::clamp(fraction, 0.0, 1.0);
  }

  // Where bars merge, the colour is as strong as their part of the time.
  void draw_bars(const Row& row, bool running, double base, double height, std::string_view style) {
    double begin = 0, end = 0, covered = 0;
    const auto flush = [&] {
      if (covered == 0) return;
      const double density = covered / (end - begin);
      svg_.rectangle({begin, base - height}, std::max(end - begin, kFinest), height,
                     density > 0.95 ? std::string(style)
                                    : formatted(R"({} fill-opacity="{:.2f}")", style,
                                                std::max(density, 0.15)));
    };
    for (const Span& span : row.spans) {
      if (span.running != running || span.to_ns <= from_ns_ || span.from_ns >= to_ns_) continue;
      const double from = place(double(span.from_ns)), to = place(double(span.to_ns));
      if (covered == 0 || from - end >= kFinest || to - begin > kMarkSpacing) {
        flush();
        begin = from;
        covered = 0;
      }
      end = to;
      covered += to - from;
    }
    flush();
  }

  void draw_marks(const Row& row, Mark mark, double base) {
    std::vector<double> places;
    for (const uint64_t ns : row.marks_ns[mark])
      if (ns >= from_ns_ && ns <= to_ns_) places.push_back(place(double(ns)));
    // A fence of arrows would hide the bars and say nothing. Misses always show.
    const bool is_arrow = mark == kUp || mark == kDown;
    if (is_arrow && double(places.size()) > kLanesWidth / kMarkSpacing / 2) return;
    std::ranges::sort(places);
    double last = -kMarkSpacing;
    for (const double x : places) {
      if (x - last < kMarkSpacing) continue;
      draw_mark(svg_, mark, {last = x, base});
      drawn_[mark] = true;
    }
  }

  Svg& svg_;
  double left_;
  uint64_t from_ns_;
  uint64_t to_ns_;
  bool drawn_[kNrMarks] = {};
};

}  // namespace

void write_timeline(std::ostream& out, const Recording& recording, const Window& window,
                    const Metadata& metadata) {
  std::vector<Row> rows = make_rows(recording);
  std::vector<std::string> notes;
  if (rows.size() > kMaxRows) {
    notes.push_back(formatted("the first {} of {} rows", kMaxRows, rows.size()));
    rows.resize(kMaxRows);
  }
  const uint64_t to_ns =
      window.to_ns ? *window.to_ns : readable_end_ns(rows, window.from_ns, recording.length_ns);
  if (!window.to_ns && to_ns < recording.length_ns)
    notes.push_back(formatted("part of a trace of {}", show_time(recording.length_ns)));
  if (metadata.lost_events.value_or(0))
    notes.push_back(formatted("{} events lost", *metadata.lost_events));

  double left = 30;
  for (const Row& row : rows) left = std::max(left, text_width(row.label) + 20);
  const double bottom = kTop + kRowHeight * double(rows.size()) + 8;

  Svg svg;
  Timeline timeline(svg, left, window.from_ns, to_ns);
  timeline.draw_axis(bottom);
  for (size_t i = 0; i < rows.size(); ++i)
    timeline.draw_row(rows[i], kTop + kRowHeight * double(i + 1));
  timeline.draw_legend();
  svg.text({left + kLanesWidth, bottom + 37}, command::join(notes, "; "),
           formatted(R"({} font-size="11" fill="#666")", kFlushRight));
  svg.write(out, left + kLanesWidth + kRightMargin, bottom + 48, metadata);
}

}  // namespace gpurt::report
