"""Parameters in ASAM's calibration data format, CDF 2.0."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from hcci.base.output import write_text
from hcci.base.wording import printable
from hcci.identify.calibration.parameters import Parameter, format_number

CATEGORIES = ("VALUE", "CURVE", "MAP")  # by the number of axes
PROLOG = (
    '<?xml version="1.0" encoding="UTF-8"?>\n'
    '<!DOCTYPE MSRSW PUBLIC "-//ASAM//DTD CALIBRATION DATA FORMAT:V2.0.0:LAI:IAI:XML:CDF200.XSD//EN" '
    '"cdf_v2.0.0.sl.dtd">\n'
)


def write_cdfx(parameters: Sequence[Parameter], path: Path) -> None:
    """As physical values, each parameter with axes of its own."""
    root = Element("MSRSW")
    _add(root, "SHORT-NAME", "calibration")
    _add(root, "CATEGORY", "CDF20")
    system = SubElement(SubElement(root, "SW-SYSTEMS"), "SW-SYSTEM")
    _add(system, "SHORT-NAME", "hcci")
    tree = SubElement(SubElement(system, "SW-INSTANCE-SPEC"), "SW-INSTANCE-TREE")
    _add(tree, "SHORT-NAME", "calibration")
    _add(tree, "CATEGORY", "NO_VCD")  # no variant coding
    tree.extend([_instance(parameter) for parameter in parameters])
    indent(root)
    write_text(path, f"{PROLOG}{tostring(root, encoding='unicode')}\n")


def _instance(parameter: Parameter) -> Element:
    axes = parameter.axes
    instance = Element("SW-INSTANCE")
    _add(instance, "SHORT-NAME", parameter.name)
    _add(instance, "LONG-NAME", parameter.description)
    _add(instance, "CATEGORY", CATEGORIES[len(axes)])
    values = _physical_values(SubElement(instance, "SW-VALUE-CONT"), parameter.unit)
    if len(axes) == 2:
        for y, row in zip(axes[1].breakpoints, parameter.values, strict=True):
            group = SubElement(values, "VG")
            _add(group, "LABEL", format_number(y))
            _add_numbers(group, row)
    else:
        _add_numbers(values, parameter.values[0])
    if axes:
        containers = SubElement(instance, "SW-AXIS-CONTS")
        for axis in axes:
            container = SubElement(containers, "SW-AXIS-CONT")
            _add(container, "CATEGORY", "STD_AXIS")
            _add_numbers(_physical_values(container, axis.unit), axis.breakpoints)
    return instance


def _physical_values(container: Element, unit: str) -> Element:
    _add(container, "UNIT-DISPLAY-NAME", unit)
    return SubElement(container, "SW-VALUES-PHYS")


def _add_numbers(parent: Element, values: Iterable[float]) -> None:
    for value in values:
        _add(parent, "V", format_number(value))


def _add(parent: Element, tag: str, text: str) -> None:
    SubElement(parent, tag).text = printable(text)  # XML cannot hold control characters, even escaped
