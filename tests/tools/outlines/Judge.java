import ij.gui.*;
import ij.io.*;
import ij.process.ByteProcessor;
import java.nio.file.*;
import java.util.zip.*;

/** ImageJ saves ROIs of each kind as theirs.zip. For each ROI of each set, it then stores a mask and prints a line. */
public class Judge {
    public static void main(String[] arguments) throws Exception {
        Path folder = Path.of(arguments[0]);
        float[] x = {5.3f, 40.1f, 52.7f, 30.2f, 11.9f}, y = {4.2f, 9.6f, 44.4f, 25.8f, 38.1f};
        PolygonRoi spline = new PolygonRoi(x.clone(), y.clone(), Roi.POLYGON);
        spline.fitSpline();
        Roi[] rois = {
            new Roi(3, 4, 20, 11),
            new Roi(-3, -4, 20, 11),
            new OvalRoi(5, 6, 31, 20),
            new PolygonRoi(x, y, Roi.POLYGON),
            new PolygonRoi(new int[] {10, 30, 50, 30}, new int[] {25, 5, 25, 45}, 4, Roi.FREEROI),
            new ShapeRoi(new Roi(2, 2, 50, 40)).not(new ShapeRoi(new OvalRoi(10, 10, 25, 20))).or(new ShapeRoi(new Roi(20, 18, 4, 4))),
            new EllipseRoi(8.2, 9.1, 50.3, 40.6, 0.5),
            new RotatedRectRoi(12.2, 12.1, 45.3, 36.6, 11),
            new Roi(4, 5, 40, 30, 16),
            spline,
        };
        rois[0].setPosition(2, 3, 4);
        rois[1].setPosition(9);
        rois[2].setGroup(5);
        try (ZipOutputStream set = new ZipOutputStream(Files.newOutputStream(folder.resolve("theirs.zip")))) {
            for (int number = 0; number < rois.length; number++) {
                set.putNextEntry(new ZipEntry(number + ".roi"));
                set.write(RoiEncoder.saveAsByteArray(rois[number]));
            }
        }
        for (String name : new String[] {"theirs", "ours"}) {
            try (var set = new ZipInputStream(Files.newInputStream(folder.resolve(name + ".zip")));
                 var masks = Files.newOutputStream(folder.resolve(name + ".raw"))) {
                for (ZipEntry entry; (entry = set.getNextEntry()) != null; ) {
                    Roi roi = new RoiDecoder(set.readAllBytes(), entry.getName()).getRoi();
                    ByteProcessor mask = new ByteProcessor(64, 64);
                    mask.setValue(1);
                    mask.fill(roi);
                    masks.write((byte[]) mask.getPixels());
                    System.out.println(String.join("|", name, roi.getName(), "" + roi.getZPosition(), roi.getProperty("class"), "" + roi.getBounds().x));
                }
            }
        }
    }
}
