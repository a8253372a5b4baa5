"""Keeps together the images whose files name the same patient."""

from stoker.datasets.catalog import Catalog
from stoker.datasets.names import counted


def group_by_patient(catalog: Catalog) -> None:
    """DICOM files name their patient, unless anonymizing gave all of them, or all of a class, the same name."""
    patients, strata = catalog.db.execute(
        "SELECT count(DISTINCT patient), count(DISTINCT stratum) FROM images WHERE patient IS NOT NULL"
    ).fetchone()
    if not patients or catalog.spec.group or catalog.count("grouping IS NOT NULL"):
        return
    if patients > strata:
        catalog.db.execute("UPDATE images SET grouping = patient")
        catalog.notes.append(f"The files' PatientID names {patients:,} patients. Each one's images stay in one split.")
    else:
        catalog.notes.append(
            f"The files' PatientID names only {counted(patients, 'patient')}, too few to keep apart, so one may be in "
            "several splits. If the paths name the patients, give group."
        )
