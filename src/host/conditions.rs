//! What changes a timing from one minute to the next: governor, clock rate, heat and power.

use itertools::Itertools;
use rustix::thread::{CpuSet, sched_getaffinity};
use serde::{Deserialize, Serialize};

use super::firmware;
use super::system::{System, core_file};

/// Parts of the names that kernels give to a CPU's or a whole chip's sensor.
const CPU_SENSORS: [&str; 10] =
    ["cpu", "soc", "core", "cluster", "big", "little", "pkg", "k10temp", "imx_thermal", "bcm2835"];
/// A sensor that is not wired up reads outside this, in degrees Celsius.
const PLAUSIBLE: std::ops::Range<f64> = -40.0..150.0;

/// The state of some cores at one moment. A field is empty where the system does not tell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    /// The frequency governor; several are joined with `+`.
    pub governor: Option<String>,
    /// The clock rate of the fastest core.
    pub frequency_mhz: Option<u32>,
    /// Whether that is only the rate that Linux asked for, on a board whose firmware may lower it.
    #[serde(default)]
    pub frequency_is_requested: bool,
    /// The hottest of the CPU's sensors.
    pub temperature_celsius: Option<f64>,
    /// What makes the firmware hold the cores back now, such as `under-voltage`.
    #[serde(default)]
    pub firmware_limits: Vec<String>,
    #[serde(default)]
    pub firmware_limits_since_boot: Vec<String>,
}

impl Conditions {
    /// The present state of the cores with these numbers.
    pub fn of(cores: &[usize]) -> Self {
        Self::read(&System::real(), cores)
    }

    /// The present state of the cores that this process may use.
    pub fn of_usable_cores() -> Self {
        let usable = sched_getaffinity(None).unwrap_or_default();
        Self::of(&(0..CpuSet::MAX_CPU).filter(|&core| usable.is_set(core)).collect_vec())
    }

    fn read(system: &System, cores: &[usize]) -> Self {
        let governor = |&core: &usize| system.text(&core_file(core, "cpufreq/scaling_governor"));
        let governors = cores.iter().filter_map(governor).unique().join("+");
        let rate = |&core: &usize| system.megahertz(core, "scaling_cur_freq");
        let linux = Self {
            governor: (!governors.is_empty()).then_some(governors),
            frequency_mhz: cores.iter().filter_map(rate).max(),
            temperature_celsius: temperature(system),
            ..Self::default()
        };
        firmware::added_to(linux, system)
    }
}

fn temperature(system: &System) -> Option<f64> {
    let hottest = |folder: &str, prefix: &str, name: &str, value: &str| {
        let reading = |sensor: String| {
            let name = system.text(&format!("{sensor}/{name}"))?.to_lowercase();
            CPU_SENSORS.iter().find(|part| name.contains(*part))?;
            let degrees = system.number::<f64>(&format!("{sensor}/{value}"))? / 1000.0;
            PLAUSIBLE.contains(&degrees).then_some(degrees)
        };
        system.entries(folder, prefix).into_iter().filter_map(reading).reduce(f64::max)
    };
    hottest("sys/class/thermal", "thermal_zone", "type", "temp")
        .or_else(|| hottest("sys/class/hwmon", "hwmon", "name", "temp1_input"))
}

#[cfg(test)]
mod tests {
    use super::super::system::sample::Tree;
    use super::*;

    #[test]
    fn only_the_chosen_cores_and_the_cpus_sensors_count() {
        let mut tree = Tree::new()
            .with_cores("cpufreq/scaling_governor", &["ondemand", "ondemand", "performance"])
            .with_cores("cpufreq/scaling_cur_freq", &[600_000, 1_416_000, 2_256_000]);
        let zones = [
            ("soc-thermal", 48_125),
            ("CPU-therm", 51_500),
            ("PMIC-Die", 100_000),
            ("cpu1", 255_000),
        ];
        for (zone, (name, reading)) in zones.into_iter().enumerate() {
            let zone = format!("sys/class/thermal/thermal_zone{zone}");
            tree = tree.with(&format!("{zone}/type"), name).with(&format!("{zone}/temp"), reading);
        }
        let expected = Conditions {
            governor: Some("ondemand".into()),
            frequency_mhz: Some(1416),
            temperature_celsius: Some(51.5),
            ..Conditions::default()
        };
        assert_eq!(Conditions::read(&tree.system(), &[0, 1]), expected);
        let mixed = Conditions::read(&tree.system(), &[0, 2]);
        assert_eq!(mixed.governor.as_deref(), Some("ondemand+performance"));
    }

    #[test]
    fn a_raspberry_pi_is_asked_for_its_real_clock_and_its_limits() {
        let read = |tree: &Tree| Conditions::read(&tree.system(), &[0]);
        let mainline = Tree::new()
            .with("sys/firmware/devicetree/base/model", "Raspberry Pi 4 Model B Rev 1.4")
            .with_cores("cpufreq/scaling_cur_freq", &[1_500_000])
            .with("sys/class/hwmon/hwmon1/name", "rpi_volt")
            .with("sys/class/hwmon/hwmon1/in0_lcrit_alarm", 1);
        let found = read(&mainline);
        assert_eq!((found.frequency_mhz, found.frequency_is_requested), (Some(1500), true));
        assert_eq!(found.firmware_limits, ["under-voltage"]);

        let vendors = mainline.with("sys/devices/platform/soc/soc:firmware/get_throttled", 80000);
        let found = read(&vendors);
        assert!(found.firmware_limits.is_empty());
        assert_eq!(found.firmware_limits_since_boot, ["soft temperature limit"]);

        let found = read(&vendors.with_script(
            "usr/bin/vcgencmd",
            "[ $1 = get_throttled ] && echo throttled=0x50005 || echo 'frequency(48)=599960000'",
        ));
        assert_eq!((found.frequency_mhz, found.frequency_is_requested), (Some(600), false));
        assert_eq!(found.firmware_limits, ["under-voltage", "throttling"]);
    }

    #[test]
    fn an_imx_and_a_pc_have_sensors_of_their_own_and_a_container_has_none() {
        for (folder, name_file, name, value_file) in [
            ("sys/class/thermal/thermal_zone0", "type", "imx_thermal_zone", "temp"),
            ("sys/class/hwmon/hwmon2", "name", "k10temp", "temp1_input"),
        ] {
            let tree = Tree::new().with(&format!("{folder}/{name_file}"), name);
            let tree = tree.with(&format!("{folder}/{value_file}"), 61_250);
            assert_eq!(temperature(&tree.system()), Some(61.25));
        }
        assert_eq!(Conditions::read(&Tree::new().system(), &[0]), Conditions::default());
    }
}
