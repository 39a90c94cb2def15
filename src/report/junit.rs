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
                xml.create_element(if trial.error.is_some() { "error" } else { "failure" })
                    .with_attribute(("message", problems.join("; ").as_str()))
                    .write_text_content(BytesText::new(&problems.join("\n")))?;
            }
            let checks = trial.checks.iter().map(|check| legal(&check.message)).join("\n");
            xml.create_element("system-out").write_text_content(BytesText::new(&checks)).map(drop)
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
