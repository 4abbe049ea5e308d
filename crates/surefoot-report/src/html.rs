//! A report as one page. It has no script and asks for nothing, and every name in it is escaped.

use html_escape::encode_safe as escape;
use serde_json::Value;
use surefoot_base::Result;

use crate::chart::{Chart, colour};
use crate::finding::short;
use crate::run::Metric::{self, *};
use crate::text::COLUMNS;
use crate::{Report, Seeds};

const DETAILS: [(&str, &[Metric]); 8] = [
    ("Return in periodic evaluation", &[EvalReturn]),
    ("Success rate", &[Success]),
    ("KL of an update", &[Kl]),
    ("Entropy", &[Entropy]),
    ("Explained variance", &[ExplainedVariance]),
    ("Gradient norm", &[GradientNorm]),
    ("Line-search steps", &[LineSearchSteps]),
    ("Actual gain, and predicted (thin)", &[Gain, ExpectedGain]),
];

fn learning_curve(x: Metric) -> Chart {
    Chart { x, ys: &[Return], size: (500, 320), label: Some("episode return") }
}

fn tag(name: &str, content: impl IntoIterator<Item = String>) -> String {
    let closing = name.split(' ').next().unwrap_or(name);
    format!("<{name}>{}</{closing}>", content.into_iter().collect::<String>())
}

fn text(name: &str, content: &str) -> String {
    tag(name, [escape(content).into()])
}

/// A group's name after its colour.
fn badge(index: usize, group: &Seeds) -> String {
    format!("<i style=\"background:#{:06x}\"></i>{}", colour(index), escape(&group.name))
}

fn table(head: impl IntoIterator<Item = String>, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let head = tag("tr", head.into_iter().map(|cell| tag("th", [cell])));
    let rows = rows.into_iter().map(|row| tag("tr", row.into_iter().map(|cell| tag("td", [cell]))));
    tag("div class=scroll", [tag("table", [head].into_iter().chain(rows))])
}

impl Report {
    /// The whole page.
    pub fn to_html(&self) -> Result<String> {
        let sections =
            self.by_environment().map(|groups| self.section(groups)).collect::<Result<String>>()?;
        Ok(format!(
            "<!doctype html><html lang=en><meta charset=utf-8><meta name=viewport content=\"width=device-width,initial-scale=1\">\
             <title>Surefoot report</title><link rel=icon href=\"data:,\"><style>{}</style><main>{sections}\
             <footer>A run's score is the mean return of its last 100 training episodes, and a group's is the interquartile \
             mean of its seeds' scores. Curves are means over seeds. Bands and intervals are 95% bootstrap intervals. \
             Made by Surefoot {}.</footer></main></html>\n",
            include_str!("style.css"),
            env!("CARGO_PKG_VERSION")
        ))
    }

    /// The return against the steps, as an SVG for each environment on which an episode has ended.
    pub fn learning_curves(&self) -> Result<Vec<String>> {
        self.by_environment().filter_map(|groups| learning_curve(Steps).draw(groups).transpose()).collect()
    }

    fn section(&self, groups: &[Seeds]) -> Result<String> {
        let summary = groups.iter().enumerate().map(|(index, group)| {
            [badge(index, group)]
                .into_iter()
                .chain(group.cells()[1..].iter().map(|cell| escape(cell).into()))
                .collect()
        });
        let figure = |caption: &str, chart: Chart| {
            Ok(chart
                .draw(groups)?
                .map_or_else(String::new, |svg| tag("figure", [text("figcaption", caption), svg])))
        };
        let detail = |&(caption, ys): &(&str, _)| {
            figure(caption, Chart { x: Steps, ys, size: (340, 220), label: None })
        };
        let (name, options) = groups[0].env.split_at(groups[0].env.find(" {").unwrap_or(groups[0].env.len()));
        let parts = [
            tag("h1", [escape(name).into(), text("small", options)]),
            table(COLUMNS.map(String::from), summary),
            tag("div class=verdicts", self.remarks(groups).iter().map(|remark| text("p", remark))),
            tag(
                "div class=\"charts wide\"",
                [
                    figure("Return by steps", learning_curve(Steps))?,
                    figure("Return by wall time", learning_curve(Seconds))?,
                ],
            ),
            text("h2", "Diagnosis"),
            diagnosis(groups),
            text("h2", "Inside the updates"),
            tag(
                "p class=legend",
                groups.iter().enumerate().map(|(index, group)| tag("span", [badge(index, group)])),
            ),
            tag("div class=charts", DETAILS.iter().map(detail).collect::<Result<Vec<_>>>()?),
            text("h2", "Where the time went"),
            time_split(groups),
            settings(groups),
            tag("details", [text("summary", "Each run"), runs(groups)]),
        ];
        Ok(tag("section", parts))
    }
}

fn diagnosis(groups: &[Seeds]) -> String {
    let card = |(whom, finding): (String, &crate::Finding)| {
        let head = tag("p", [text("b", finding.title), text("span", &whom)]);
        tag(
            if finding.is_fault { "div class=fault" } else { "div class=note" },
            [head, text("p", &finding.evidence), text("p", finding.advice)],
        )
    };
    let cards: String = groups.iter().flat_map(Seeds::findings).map(card).collect();
    if cards.is_empty() { text("p", "Nothing looks wrong.") } else { cards }
}

fn time_split(groups: &[Seeds]) -> String {
    let row = |(index, group): (usize, &Seeds)| {
        let (all, collecting) = (group.mean_of(|run| run.seconds), group.mean_of(|run| run.collect_seconds));
        let share = (100.0 * collecting / all.max(1e-9)).clamp(0.0, 100.0);
        let bar = format!(
            "<div class=bar><div style=\"width:{share:.0}%;background:#{:06x}\"></div></div>",
            colour(index)
        );
        let rate = group.mean_of(|run| run.steps as f64) / all.max(1e-9);
        vec![badge(index, group), format!("{share:.0}%"), bar, format!("{:.0}%", 100.0 - share), short(rate)]
    };
    table(
        ["Run", "Environment", "", "Learner", "Steps a second"].map(String::from),
        groups.iter().enumerate().map(row),
    )
}

fn settings(groups: &[Seeds]) -> String {
    let mut names: Vec<&String> = Vec::new();
    for name in groups.iter().flat_map(|group| group.settings.keys()) {
        names.extend((!names.contains(&name)).then_some(name));
    }
    let cell = |value: Option<&Value>| match value {
        None | Some(Value::Null) => "-".into(),
        Some(value) => escape(&value.as_str().map_or_else(|| value.to_string(), String::from)).into_owned(),
    };
    let is_shared = |name: &&String| {
        groups.iter().all(|group| group.settings.get(*name) == groups[0].settings.get(*name))
    };
    let (shared, differing): (Vec<_>, Vec<_>) = names.into_iter().partition(is_shared);
    let rows = |names: &[&String], groups: &[Seeds]| -> Vec<Vec<String>> {
        let row = |&name: &&String| {
            [escape(name).into()]
                .into_iter()
                .chain(groups.iter().map(|group| cell(group.settings.get(name))))
                .collect()
        };
        names.iter().map(row).collect()
    };
    let head = ["Setting".into()]
        .into_iter()
        .chain(groups.iter().enumerate().map(|(index, group)| badge(index, group)));
    let differences = if differing.is_empty() {
        String::new()
    } else {
        text("h2", "Settings that differ") + &table(head, rows(&differing, groups))
    };
    let title = if groups.len() > 1 { "Settings in common" } else { "Settings" };
    differences
        + &tag(
            "details",
            [
                text("summary", title),
                table(["Setting", "Value"].map(String::from), rows(&shared, &groups[..1])),
            ],
        )
}

fn runs(groups: &[Seeds]) -> String {
    let row = |run: &crate::Run| {
        let name = escape(&run.path.display().to_string()).into_owned();
        vec![name, run.score.map_or("-".into(), short), short(run.steps as f64), short(run.seconds)]
    };
    table(
        ["Folder", "Score", "Steps", "Seconds"].map(String::from),
        groups.iter().flat_map(|group| &group.runs).map(row),
    )
}
