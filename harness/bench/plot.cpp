// A panel of bars for each group of cases. The kernels that ran one shape lie together.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <pugixml.hpp>
#include <sstream>

#include "harness/bench/figures.h"

namespace lockstep::bench {
namespace {

constexpr double kWidth = 900;
constexpr double kMargin = 16;
constexpr double kKernelX = 270;
constexpr double kBarX = 420;
constexpr double kBarLength = 400;
constexpr double kLine = 16;

struct Bar {
  const Case* measured;
  Quantity quantity;
};

class Plot {
 public:
  explicit Plot(const std::string& title) : root_(document_.append_child("svg")) {
    root_.append_attribute("xmlns") = "http://www.w3.org/2000/svg";
    root_.append_attribute("font-family") = "sans-serif";
    root_.append_attribute("font-size") = 12;
    background_ = root_.append_child("rect");
    text(kMargin, title).append_attribute("font-size") = 14;
  }

  // `mark` is a value to draw a line at, with its name.
  void add_panel(const std::vector<Bar>& bars, std::optional<Quantity> mark) {
    double largest = mark ? mark->value : 0;
    for (const Bar& bar : bars) largest = std::max(largest, bar.quantity.value);
    const double scale = largest > 0 ? kBarLength / largest : 0;
    y_ += 2 * kLine;
    text(kMargin, bars.front().measured->group).append_attribute("font-weight") = "bold";
    text(kBarX, bars.front().quantity.heading).append_attribute("font-weight") = "bold";
    if (mark) text(kBarX + mark->value * scale, mark->heading);
    const double top = y_ + 4;
    for (size_t i = 0; i < bars.size(); ++i) {
      const auto& [measured, quantity] = bars[i];
      y_ += kLine;
      if (i == 0 || bars[i - 1].measured->shape != measured->shape) text(kMargin, measured->shape);
      text(kKernelX, measured->kernel);
      box(root_.append_child("rect"), {kBarX, y_ - 10, quantity.value * scale, 12},
          measured->is_variant ? "#d98324" : "#2f6db5");
      text(kBarX + quantity.value * scale + 6,
           fmt::format("{:.{}f}", quantity.value, quantity.decimals));
    }
    if (!mark) return;
    box(root_.append_child("rect"), {kBarX + mark->value * scale, top, 1, y_ + 4 - top}, "#555");
  }

  std::string finish() {
    const double height = y_ + kMargin;
    root_.append_attribute("width") = kWidth;
    root_.append_attribute("height") = height;
    box(background_, {0, 0, kWidth, height}, "white");
    std::ostringstream stream;
    document_.save(stream, "");
    return stream.str();
  }

 private:
  struct Area {
    double x, y, width, height;
  };

  static void box(pugi::xml_node node, const Area& area, const char* colour) {
    node.append_attribute("x") = std::round(area.x);
    node.append_attribute("y") = area.y;
    node.append_attribute("width") = std::round(area.width);
    node.append_attribute("height") = area.height;
    node.append_attribute("fill") = colour;
  }

  pugi::xml_node text(double x, const std::string& words) {
    pugi::xml_node node = root_.append_child("text");
    node.append_attribute("x") = std::round(x);
    node.append_attribute("y") = y_;
    node.text() = words.c_str();
    return node;
  }

  pugi::xml_document document_;
  pugi::xml_node root_;
  pugi::xml_node background_;
  double y_ = kMargin + kLine / 2;
};

}  // namespace

std::string as_svg(const Figures& figures) {
  std::vector<std::vector<Bar>> panels;
  for (const Figure& figure : figures.cases) {
    const std::vector<Quantity> all = quantities(figures, figure);
    if (all.empty() || !std::isfinite(all.front().value)) continue;
    if (panels.empty() || panels.back().front().measured->group != figure.measured.group) {
      panels.emplace_back();
    }
    std::vector<Bar>& bars = panels.back();
    const auto alike = std::find_if(bars.rbegin(), bars.rend(), [&](const Bar& bar) {
      return bar.measured->shape == figure.measured.shape;
    });
    bars.insert(alike == bars.rend() ? bars.end() : alike.base(), {&figure.measured, all.front()});
  }

  Plot plot(figures.title());
  const std::optional<double> copy_rate = figures.copy_rate();
  for (const std::vector<Bar>& bars : panels) {
    std::optional<Quantity> mark;
    if (copy_rate && bars.front().measured->dependent_loads == 0) {
      mark = Quantity{"copy", *copy_rate * 1e-9, 0};
    }
    plot.add_panel(bars, mark);
  }
  return plot.finish();
}

}  // namespace lockstep::bench
