//! A Raspberry Pi's firmware. It lowers the clock for heat or a weak supply without telling Linux,
//! whose `scaling_cur_freq` stays at the rate that was asked for.

use super::Conditions;
use super::system::System;

/// What bits 0 to 3 of `get_throttled` stand for. Bits 16 to 19 say the same of the time since boot.
const LIMITS: [&str; 4] =
    ["under-voltage", "frequency cap", "throttling", "soft temperature limit"];
const SINCE_BOOT: usize = 16;
const VCGENCMD: [&str; 2] = ["usr/bin/vcgencmd", "opt/vc/bin/vcgencmd"];

/// What `linux` tells, with the firmware's limits and the rate at which the cores really run.
pub fn added_to(linux: Conditions, system: &System) -> Conditions {
    if !system.board().is_some_and(|name| name.starts_with("Raspberry Pi")) {
        return linux;
    }
    let hertz = vcgencmd(system, &["measure_clock", "arm"]).and_then(|text| text.parse().ok());
    let measured = hertz.map(|hertz: f64| (hertz / 1e6).round() as u32);
    // The mainline kernel shows only the alarm for bit 0.
    let is_alarmed = |sensor: &String| {
        system.text(&format!("{sensor}/name")).as_deref() == Some("rpi_volt")
            && system.number(&format!("{sensor}/in0_lcrit_alarm")) == Some(1)
    };
    let alarm = || system.entries("sys/class/hwmon", "hwmon").iter().any(is_alarmed).into();
    let bits = throttled_bits(system).unwrap_or_else(alarm);
    let limits = |first: usize| {
        let set = (first..).zip(LIMITS).filter(|(bit, _)| bits >> bit & 1 == 1);
        set.map(|(_, limit)| limit.into()).collect()
    };
    Conditions {
        frequency_mhz: measured.or(linux.frequency_mhz),
        frequency_is_requested: measured.is_none() && linux.frequency_mhz.is_some(),
        firmware_limits: limits(0),
        firmware_limits_since_boot: limits(SINCE_BOOT),
        ..linux
    }
}

fn throttled_bits(system: &System) -> Option<u32> {
    // The kernel's file covers only the last two seconds, and each reading warns in its log.
    let text = vcgencmd(system, &["get_throttled"]).or_else(|| {
        // The bus is `soc` up to the Pi 4, and has its address in its name on the Pi 5.
        let buses = system.entries("sys/devices/platform", "soc");
        let mut devices = buses.iter().flat_map(|bus| system.entries(bus, "soc"));
        devices.find_map(|device| system.text(&format!("{device}/get_throttled")))
    })?;
    u32::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

/// The value in an answer such as `throttled=0x50005`.
fn vcgencmd(system: &System, arguments: &[&str]) -> Option<String> {
    let answer = VCGENCMD.iter().find_map(|program| system.output_of(program, arguments))?;
    Some(answer.split_once('=')?.1.trim().into())
}
