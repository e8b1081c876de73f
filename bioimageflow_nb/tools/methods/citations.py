"""The works that the built-in tools' texts cite."""

CITATIONS = {
    "Beier et al., 2017": "Beier T, Pape C, Rahaman N, et al. (2017). Multicut brings automated neurite segmentation "
    "closer to human performance. Nature Methods 14, 101–102.",
    "Berg et al., 2019": "Berg S, Kutra D, Kroeger T, et al. (2019). ilastik: interactive machine learning for "
    "(bio)image analysis. Nature Methods 16, 1226–1232.",
    "Breiman, 2001": "Breiman L (2001). Random forests. Machine Learning 45, 5–32.",
    "Fukai and Kawaguchi, 2023": "Fukai YT, Kawaguchi K (2023). LapTrack: linear assignment particle tracking with "
    "tunable metrics. Bioinformatics 39, btac799.",
    "Haralick et al., 1973": "Haralick RM, Shanmugam K, Dinstein I (1973). Textural features for image "
    "classification. IEEE Transactions on Systems, Man, and Cybernetics 3, 610–621.",
    "Jaqaman et al., 2008": "Jaqaman K, Loerke D, Mettlen M, et al. (2008). Robust single-particle tracking in "
    "live-cell time-lapse sequences. Nature Methods 5, 695–702.",
    "Jones et al., 2005": "Jones TR, Carpenter A, Golland P (2005). Voronoi-based segmentation of cells on image "
    "manifolds. Computer Vision for Biomedical Image Applications, LNCS 3765, 535–543.",
    "Kuglin and Hines, 1975": "Kuglin CD, Hines DC (1975). The phase correlation image alignment method. Proceedings "
    "of the IEEE International Conference on Cybernetics and Society, 163–165.",
    "Li and Tam, 1998": "Li CH, Tam PKS (1998). An iterative algorithm for minimum cross entropy thresholding. "
    "Pattern Recognition Letters 19, 771–776.",
    "Manders et al., 1993": "Manders EMM, Verbeek FJ, Aten JA (1993). Measurement of co-localization of objects in "
    "dual-colour confocal images. Journal of Microscopy 169, 375–382.",
    "Marr and Hildreth, 1980": "Marr D, Hildreth E (1980). Theory of edge detection. Proceedings of the Royal Society "
    "of London B 207, 187–217.",
    "Otsu, 1979": "Otsu N (1979). A threshold selection method from gray-level histograms. IEEE Transactions on "
    "Systems, Man, and Cybernetics 9, 62–66.",
    "Preibisch et al., 2009": "Preibisch S, Saalfeld S, Tomancak P (2009). Globally optimal stitching of tiled 3D "
    "microscopic image acquisitions. Bioinformatics 25, 1463–1465.",
    "Ridler and Calvard, 1978": "Ridler TW, Calvard S (1978). Picture thresholding using an iterative selection "
    "method. IEEE Transactions on Systems, Man, and Cybernetics 8, 630–632.",
    "Schmidt et al., 2018": "Schmidt U, Weigert M, Broaddus C, Myers G (2018). Cell detection with star-convex "
    "polygons. Medical Image Computing and Computer Assisted Intervention, LNCS 11071, 265–273.",
    "Stirling et al., 2021": "Stirling DR, Swain-Bowden MJ, Lucas AM, et al. (2021). CellProfiler 4: improvements in "
    "speed, utility and usability. BMC Bioinformatics 22, 433.",
    "Stringer et al., 2021": "Stringer C, Wang T, Michaelos M, Pachitariu M (2021). Cellpose: a generalist algorithm "
    "for cellular segmentation. Nature Methods 18, 100–106.",
    "Vincent and Soille, 1991": "Vincent L, Soille P (1991). Watersheds in digital spaces: an efficient algorithm "
    "based on immersion simulations. IEEE Transactions on Pattern Analysis and Machine Intelligence 13, 583–598.",
    "Yen et al., 1995": "Yen JC, Chang FJ, Chang S (1995). A new criterion for automatic multilevel thresholding. "
    "IEEE Transactions on Image Processing 4, 370–378.",
    "Zack et al., 1977": "Zack GW, Rogers WE, Latt SA (1977). Automatic measurement of sister chromatid exchange "
    "frequency. Journal of Histochemistry and Cytochemistry 25, 741–753.",
    "Zhang et al., 1999": "Zhang JH, Chung TDY, Oldenburg KR (1999). A simple statistical parameter for use in "
    "evaluation and validation of high throughput screening assays. Journal of Biomolecular Screening 4, 67–73.",
    "Zhang, 2007": "Zhang XD (2007). A pair of new statistical parameters for quality control in RNA interference "
    "high-throughput screening assays. Genomics 89, 552–561.",
}
