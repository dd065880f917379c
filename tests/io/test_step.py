import sys

import numpy as np
import pytest

import sinkhorn_cpd as sc

# A ball of radius 2 about (10, 0, 0). The other unit is defined first, and used by no shape.
BALL = """ISO-10303-21;
HEADER;
FILE_DESCRIPTION((''),'2;1'); FILE_NAME('','',(''),(''),'','',''); FILE_SCHEMA(('AUTOMOTIVE_DESIGN'));
ENDSEC;
DATA;
#1=APPLICATION_CONTEXT(''); #2=PRODUCT_CONTEXT('',#1,'mechanical'); #3=PRODUCT('ball','ball','',(#2));
#4=PRODUCT_DEFINITION_FORMATION('','',#3); #5=PRODUCT_DEFINITION_CONTEXT('part definition',#1,'design');
#6=PRODUCT_DEFINITION('','',#4,#5); #7=PRODUCT_DEFINITION_SHAPE('','',#6);
#8=SHAPE_DEFINITION_REPRESENTATION(#7,#9); #9=ADVANCED_BREP_SHAPE_REPRESENTATION('',(#10),#30);
#10=MANIFOLD_SOLID_BREP('',#11); #11=CLOSED_SHELL('',(#12)); #12=ADVANCED_FACE('',(#13),#17,.T.);
#13=FACE_BOUND('',#14,.T.); #14=VERTEX_LOOP('',#15); #15=VERTEX_POINT('',#16);
#16=CARTESIAN_POINT('',(10.,0.,-2.)); #17=SPHERICAL_SURFACE('',#18,2.);
#18=AXIS2_PLACEMENT_3D('',#19,#20,#21); #19=CARTESIAN_POINT('',(10.,0.,0.));
#20=DIRECTION('',(0.,0.,1.)); #21=DIRECTION('',(1.,0.,0.));
#22=( LENGTH_UNIT() NAMED_UNIT(*) SI_UNIT(.CENTI.,.METRE.) );
#23=LENGTH_MEASURE_WITH_UNIT(LENGTH_MEASURE(2.54),#22); #24=DIMENSIONAL_EXPONENTS(1.,0.,0.,0.,0.,0.,0.);
#25=( {unit} );
#26=( NAMED_UNIT(*) PLANE_ANGLE_UNIT() SI_UNIT($,.RADIAN.) );
#30=( GEOMETRIC_REPRESENTATION_CONTEXT(3) GLOBAL_UNIT_ASSIGNED_CONTEXT((#25,
  #26)) REPRESENTATION_CONTEXT('','') );
ENDSEC;
END-ISO-10303-21;
"""
UNITS = {
    "mm": "LENGTH_UNIT() NAMED_UNIT(*) SI_UNIT(.MILLI.,.METRE.)",
    "in": "CONVERSION_BASED_UNIT('inch',#23) LENGTH_UNIT() NAMED_UNIT(#24)",
}


@pytest.mark.parametrize("unit", UNITS)
def test_a_solid_is_read_in_its_own_unit_with_its_outside_out(tmp_path, unit, monkeypatch):
    pytest.importorskip("cascadio")
    monkeypatch.setattr("sinkhorn_cpd.io.step._CHORD", 1e-3)
    (path := tmp_path / "ball é.STP").write_text(BALL.format(unit=UNITS[unit]))
    ball = sc.read(path)
    rays = np.random.default_rng(0).normal(size=(200, 3))
    found = sc.compare((10, 0, 0) + 2.1 * rays / np.linalg.norm(rays, axis=1, keepdims=True), ball)
    assert ball.metadata["unit"] == unit
    np.testing.assert_allclose(found.distances, 0.1, atol=0.02)


def test_a_cut_file_and_a_missing_extra_are_named(tmp_path, monkeypatch):
    (path := tmp_path / "a.step").write_text(BALL[:700])
    with pytest.raises(sc.InputError, match="ends with"):
        sc.read(path)
    path.write_text(BALL)
    monkeypatch.setitem(sys.modules, "cascadio", None)
    with pytest.raises(sc.InputError, match='"step" extra'):
        sc.read(path)
