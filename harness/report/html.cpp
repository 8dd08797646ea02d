#include <fmt/format.h>

#include "harness/report/formats.h"
#include "harness/report/markup.h"
#include "harness/report/pictures.h"
#include "harness/report/profile.h"
#include "harness/report/promises.h"
#include "harness/report/wording.h"
#include "harness/verdict/names.h"
#include "report_style.h"

namespace lockstep::report {
namespace {

// The policy forbids scripts and requests, whatever text may have come from a trace.
constexpr std::string_view kPage = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>lockstep: {title}</title>
<style>{style}</style>
</head>
<body>
{body}</body>
</html>
)";

std::string section(std::string_view title, std::string_view aside, std::string_view body) {
  return fmt::format("<h2>{} <small>{}</small></h2>\n{}\n", title, aside, body);
}

std::string bullets(const std::vector<std::string>& lines) {
  std::string items;
  for (const std::string& line : lines) items += fmt::format("<li>{}</li>", escaped(line));
  return items.empty() ? "" : fmt::format("<ul>{}</ul>\n", items);
}

std::string page_header(const Report& report) {
  std::vector<std::string> facts = {
      fmt::format("{} in {}", counted(report.cases(), "case"), duration(report.seconds))};
  if (report.shard.count > 1) {
    facts.push_back(fmt::format("shard {}/{}", report.shard.index, report.shard.count));
  }
  if (report.program_failure) facts.push_back(fmt::format("exit code {}", *report.program_failure));
  facts.insert(facts.end(), report.devices.begin(), report.devices.end());
  if (report.digest != 0) facts.push_back(fmt::format("digest {:016x}", report.digest));
  facts.push_back("lockstep " + report.lockstep_version);
  return fmt::format(
      "<header><h1 class=\"{}\">{}</h1><p><code>lockstep {}</code></p><p>{}</p>{}</header>\n",
      name(report.outcome()), headline(report), escaped(report.command),
      escaped(fmt::to_string(fmt::join(facts, " · "))), bullets(caveats(report)));
}

std::string findings(const Report& report) {
  std::string html;
  std::set<FindingKind> kinds_shown;
  for (const Finding& finding : report.findings) {
    const bool open = finding.fails() && kinds_shown.insert(finding.kind).second;
    html +=
        fmt::format("<details{}><summary class=\"{}\">{}</summary><pre>{}</pre>\n{}</details>\n",
                    open ? " open" : "", finding.fails() ? "fail" : "undecided",
                    escaped(headline(finding)), escaped(describe(finding)), draw_pictures(finding));
  }
  return html.empty() ? "" : section("Findings", "", html);
}

std::string verdict_cell(const Subject& subject) {
  if (subject.failed > 0) return fmt::format(R"(<td class="fail">{} failed</td>)", subject.failed);
  if (subject.undecided > 0) {
    return fmt::format(R"(<td class="undecided">{} undecided</td>)", subject.undecided);
  }
  return subject.cases > 0 ? R"(<td class="pass">pass</td>)"
                           : R"(<td class="undecided">not run</td>)";
}

std::string verdicts(const Report& report) {
  std::string table = R"(<table class="list"><tr><th></th><th>verdict</th>)"
                      R"(<th class="number">cases</th><th class="number">time</th></tr>)";
  for (const Subject& subject : report.subjects) {
    table +=
        fmt::format(R"(<tr><td>{}</td>{}<td class="number">{}</td><td class="number">{}</td></tr>)",
                    escaped(subject.name), verdict_cell(subject), grouped(subject.cases),
                    duration(subject.seconds));
  }
  return report.subjects.empty() ? "" : section("Verdicts", "", table + "</table>");
}

std::string promises(const Report& report) {
  std::string rows;
  for (const auto& [promise, verdict, basis] : promise_verdicts(report)) {
    const char* style = verdict == "holds" ? "pass" : verdict == "broken" ? "fail" : "undecided";
    rows += fmt::format(R"(<tr><td>{}</td><td class="{}">{}</td><td>{}</td></tr>)", promise, style,
                        verdict, escaped(basis));
  }
  if (rows.empty()) return "";
  return section("Promises", "",
                 fmt::format(R"(<table class="list">{}</table><p>{}</p>)", rows,
                             escaped(common_traits(report))));
}

std::string count_list(const std::map<std::string, uint64_t>& counts, std::string_view zero_class) {
  std::string html;
  for (const auto& [label, count] : counts) {
    html += fmt::format(R"(<div class="{}"><span>{}</span><span>{}</span></div>)",
                        count == 0 ? zero_class : "", escaped(label), grouped(count));
  }
  return fmt::format(R"(<div class="counts">{}</div>)", html);
}

std::string situations(const Report& report) {
  const Fraction reached = nonzero(report.reached);
  if (reached.whole == 0) return "";
  return section("Situations reached", fmt::format("{} of {}", reached.part, reached.whole),
                 count_list(report.reached, "undecided"));
}

// Such as "12-15, 40". A range goes on through lines that hold no code.
std::string lines_never_run(const std::map<uint32_t, uint64_t>& lines) {
  constexpr size_t kMaxRanges = 12;
  std::vector<std::pair<uint32_t, uint32_t>> ranges;
  bool in_range = false;
  for (const auto& [line, count] : lines) {
    if (count == 0 && !in_range) ranges.emplace_back(line, line);
    if (count == 0) ranges.back().second = line;
    in_range = count == 0;
  }
  std::vector<std::string> parts;
  parts.reserve(ranges.size());
  for (const auto& [first, last] : ranges) {
    parts.push_back(first == last ? fmt::to_string(first)
                                  : fmt::format("{}&#8211;{}", first, last));
  }
  if (parts.size() > kMaxRanges) {
    parts.resize(kMaxRanges);
    parts.emplace_back("&#8230;");
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string coverage(const Report& report) {
  const Fraction total = lines_run(report.coverage);
  if (total.whole == 0) return "";
  std::string table = R"(<table class="list"><tr><th></th><th></th><th class="number">lines</th>)"
                      "<th>never run</th></tr>";
  for (const auto& [file, lines] : report.coverage) {
    const Fraction run = nonzero(lines);
    table += fmt::format(R"(<tr><td>{0}</td><td><meter value="{1}" max="{2}"></meter></td>)"
                         R"(<td class="number">{1} of {2}</td><td>{3}</td></tr>)",
                         escaped(file), run.part, run.whole, lines_never_run(lines));
  }
  return section("Kernel coverage",
                 fmt::format("{:.1f}% of {}", total.percent(), counted(total.whole, "line")),
                 table + "</table>");
}

std::string profile(const Report& report) {
  std::string html;
  for (const RankedKernel& kernel : ranked(report.profile)) {
    std::string rows;
    for (const Hint& hint : kernel.hints) {
      rows += fmt::format(R"(<tr><td>{}</td><td class="undecided">{}</td><td>{}</td></tr>)",
                          escaped(hint.place()), hint.kind, hint.counts);
    }
    html +=
        fmt::format(R"(<details{}><summary>{}</summary><table class="list">{}</table>{}</details>)",
                    html.empty() ? " open" : "", escaped(brief_name(*kernel.name)), rows,
                    bullets(kernel.facts()));
  }
  return html.empty() ? "" : section("Profile", kProfileCaveat, html);
}

}  // namespace

std::string to_html(const Report& report) {
  std::string body = page_header(report) + findings(report);
  if (!gaps(report).empty()) body += section("Not checked", "", bullets(gaps(report)));
  body +=
      promises(report) + verdicts(report) + profile(report) + situations(report) + coverage(report);
  if (!report.counters.empty()) body += section("Counters", "", count_list(report.counters, ""));
  return fmt::format(kPage, fmt::arg("title", headline(report)), fmt::arg("style", kStyle),
                     fmt::arg("body", body));
}

}  // namespace lockstep::report
