//! A suite's results as JUnit XML.

use std::io::{Result, Write};
use std::time::Duration;

use itertools::Itertools;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::terminal::plain;
use crate::record::suite::{Standing, Trial, count};

pub fn write(out: &mut dyn Write, suite: &str, trials: &[Trial]) -> Result<()> {
    let totals = [
        ("name", legal(suite)),
        ("tests", trials.len().to_string()),
        ("failures", count(trials, Standing::Failed).to_string()),
        ("errors", count(trials, Standing::Error).to_string()),
        ("time", seconds(trials.iter().map(|trial| trial.time).sum())),
    ];
    let totals = totals.each_ref().map(|(name, value)| (*name, value.as_str()));
    let mut xml = Writer::new_with_indent(&mut *out, ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites").with_attributes(totals).write_inner_content(|xml| {
        let element = xml.create_element("testsuite").with_attributes(totals);
        let element = element.with_attribute(("skipped", "0"));
        element
            .write_inner_content(|xml| trials.iter().try_for_each(|trial| case(xml, trial)))
            .map(drop)
    })?;
    writeln!(out)
}

fn case(xml: &mut Writer<impl Write>, trial: &Trial) -> Result<()> {
    let attributes = [
        ("name", legal(&trial.test)),
        ("classname", legal(&format!("{} on {}", trial.compute, trial.place()))),
        ("time", seconds(trial.time)),
    ];
    let attributes = attributes.iter().map(|(name, value)| (*name, value.as_str()));
    let written =
        xml.create_element("testcase").with_attributes(attributes).write_inner_content(|xml| {
            let problems = trial.problems().iter().map(|problem| legal(problem)).collect_vec();
            if !problems.is_empty() {
                let failed = trial.checks.iter().filter(|check| !check.passed);
                let (element, kind) = match trial.error {
                    Some(_) => ("error", "run".into()),
                    None => ("failure", failed.map(|check| check.name).join(", ")),
                };
                xml.create_element(element)
                    .with_attribute(("type", kind.as_str()))
                    .with_attribute(("message", problems.join("; ").as_str()))
                    .write_text_content(BytesText::new(&problems.join("\n")))?;
            }
            let lines = trial.checks.iter().map(|check| &check.message).chain(&trial.accepted);
            let lines = lines.map(|line| legal(line)).join("\n");
            xml.create_element("system-out").write_text_content(BytesText::new(&lines)).map(drop)
        });
    written.map(drop)
}

fn seconds(time: Duration) -> String {
    format!("{:.3}", time.as_secs_f64())
}

/// `text` without the characters that XML cannot hold, even escaped.
fn legal(text: &str) -> String {
    plain(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
