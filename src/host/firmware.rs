//! A Raspberry Pi's firmware. It lowers the clock for heat or a weak supply without telling Linux,
//! whose `scaling_cur_freq` stays at the rate that was asked for.

use super::system::System;

/// What bits 0 to 3 of `get_throttled` stand for. Bits 16 to 19 say the same of the time since boot.
const LIMITS: [&str; 4] = [UNDER_VOLTAGE, "frequency cap", "throttling", "soft temperature limit"];
const SINCE_BOOT: usize = 16;
const UNDER_VOLTAGE: &str = "under-voltage";
const VCGENCMD: [&str; 2] = ["usr/bin/vcgencmd", "opt/vc/bin/vcgencmd"];

pub fn is_present(system: &System) -> bool {
    system.board().is_some_and(|name| name.starts_with("Raspberry Pi"))
}

/// The rate at which the cores really run.
pub fn measured_megahertz(system: &System) -> Option<u32> {
    let hertz: u64 = vcgencmd(system, &["measure_clock", "arm"])?.parse().ok()?;
    u32::try_from(hertz.saturating_add(500_000) / 1_000_000).ok()
}

/// The limits that hold now, and those that have held since boot.
pub fn limits(system: &System) -> [Vec<String>; 2] {
    let Some(bits) = throttled_bits(system) else {
        // The mainline kernel shows only this alarm.
        let is_alarmed = |sensor: &String| {
            system.text(&format!("{sensor}/name")).as_deref() == Some("rpi_volt")
                && system.number(&format!("{sensor}/in0_lcrit_alarm")) == Some(1)
        };
        let is_low = system.entries("sys/class/hwmon", "hwmon").iter().any(is_alarmed);
        return [Vec::from_iter(is_low.then(|| UNDER_VOLTAGE.into())), Vec::new()];
    };
    [0, SINCE_BOOT].map(|first| {
        let set = (first..).zip(LIMITS).filter(|(bit, _)| bits >> bit & 1 == 1);
        set.map(|(_, limit)| limit.into()).collect()
    })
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
