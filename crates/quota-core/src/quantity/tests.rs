use proptest::prelude::*;

use super::{Family, Quantity};
use crate::testing::{q, seeded};

#[test]
fn spelling_is_that_of_the_api_server() {
    for (written, stored) in [
        ("0.5", "500m"),
        ("2000m", "2"),
        ("0.0001", "1m"),
        ("1n", "1m"),
        ("1.5Gi", "1536Mi"),
        ("1024Mi", "1Gi"),
        ("12e6", "12e6"),
        ("1000", "1k"),
        ("1500M", "1500M"),
        ("0.1Ki", "102400m"),
        ("1E4", "10e3"),
        ("1E", "1E"),
        ("1e30", "1e30"),
        ("5e-3", "5e-3"),
        ("100Ei", "9223372036854775807"),
        ("+.5", "500m"),
        ("5.", "5"),
        ("-1.5Gi", "-1536Mi"),
        ("0Gi", "0"),
        ("0e999999999999", "0"),
        ("1.0000000000000000000000000000000000000001Ki", "1024001m"),
    ] {
        assert_eq!(q(written).to_string(), stored, "{written}");
    }
}

#[test]
fn what_is_not_a_quantity_is_refused() {
    for text in ["", "Ki", ".", "1KB", "1K", "1 Gi", "1e", "1e1.5", "--1", "1,5", "१"] {
        assert!(text.parse::<Quantity>().is_err(), "{text}");
    }
}

#[test]
fn nothing_hides_behind_an_exponent_that_overflows() {
    for text in ["1e21152525552.1PA", "1e-99999999999 ", "1e99999999999Gi", "1e+", "1e+-1"] {
        assert!(text.parse::<Quantity>().is_err(), "{text}");
    }
    assert!("1e9223372036854775808".parse::<Quantity>().is_err());
    assert_eq!(
        ["64e-4294967296", "1e4294967299", "1e-2147483648"].map(q),
        ["64", "1k", "1m"].map(q)
    );
}

#[test]
fn a_binary_amount_without_a_suffix_reads_back_as_decimal() {
    assert_eq!([q("62.5Ki"), q("64000")].map(|it| it.to_string()), ["64000", "64k"]);
    assert_eq!(q("62.5Ki"), q("64k"));
}

#[test]
fn a_sum_takes_the_family_of_its_first_non_zero_term() {
    assert_eq!((q("1Mi") + q("1024k")).to_string(), "2024Ki");
    assert_eq!((q("1024k") + q("1Mi")).to_string(), "2072576");
    assert_eq!((q("0") + q("1e3")).to_string(), "1e3");
}

#[test]
fn sums_are_exact_beyond_64_bits() {
    let sum = q("9223372036854775807") + q("1m");
    assert_eq!(sum.to_string(), "9223372036854775807001m");
    assert_eq!((q("600E") + q("400E")).to_string(), "1e21");
    assert_eq!((q("5Ei") + q("5Ei")).as_stored(), Quantity::whole(i64::MAX));
    assert_eq!(q("1e2147483647"), Quantity::MAX);
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn spelling_reads_back_as_the_same_value(
        number in -1_000_000_i128..1_000_000,
        base in prop::sample::select(vec![10_i128, 1000, 1024]),
        power in 0_u32..5,
        family in prop::sample::select(vec![Family::Binary, Family::Decimal, Family::Exponent]),
    ) {
        let quantity = Quantity::from_milli(number * base.pow(power) * 125, family);
        prop_assert_eq!(q(&quantity.to_string()), quantity);
    }

    #[test]
    fn whatever_parses_is_stable_once_spelt(text in "[+-]?[0-9]{0,45}\\.?[0-9]{0,45}([eE]-?[0-9]{1,12}|[a-zA-Z]i?)?") {
        if let Ok(quantity) = text.parse::<Quantity>() {
            prop_assert_eq!(q(&quantity.to_string()), quantity);
        }
    }
}
